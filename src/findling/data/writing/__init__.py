"""From detections to label files: `api.LabelOutput`."""
