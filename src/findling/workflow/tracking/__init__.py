"""Tracking through footage: `api.track`, and `run.track_sources` for several videos."""
