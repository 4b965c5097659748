"""Networks in Darknet's files, rewritten as ONNX graphs. Nothing here needs PyTorch."""
