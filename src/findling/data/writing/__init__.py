"""Writing label files: `api.LabelOutput` for detections, `datasets.write_samples` for data."""
