"""Networks in Darknet's files, rewritten as ONNX graphs. Nothing here needs PyTorch.

Entry points: `loading.load_darknet` and `detector.DarknetDetector`.
"""
