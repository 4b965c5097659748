"""Tracking through footage: `api.track`, and `run.TrackRun` for the command."""
