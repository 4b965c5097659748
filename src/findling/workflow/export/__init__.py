"""Models for other programs: `api.export`."""
