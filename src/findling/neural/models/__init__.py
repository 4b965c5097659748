"""The PyTorch networks. Each method has a function `recipe`."""
