"""Boxes over time: `record.Tracks`, and their files."""
