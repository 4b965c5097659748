"""Correlation-filter trackers of one target."""
