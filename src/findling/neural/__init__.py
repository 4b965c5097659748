"""The neural methods. They detect through ONNX Runtime; only training needs PyTorch."""
