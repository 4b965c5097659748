"""Detection over many pictures: `detect_each`, and `run.DetectionRun`."""
