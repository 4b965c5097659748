"""One target: `tracker.Tracker`, and `redetection.Redetector` to find it again with a model."""
