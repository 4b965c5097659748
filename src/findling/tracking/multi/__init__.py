"""Following many targets through the detections of any detector."""
