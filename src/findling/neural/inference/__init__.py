"""Detection through ONNX Runtime, without PyTorch: `detector.NetworkDetector`."""
