"""What every method shares: boxes, `detections.Detections`, settings, outputs, the model file."""
