"""Tracking by detection: `tracker.MultiTracker`, and `smoothing.OfflineSmoother` after it."""
