"""Work on labels alone: `check.check` and `convert.convert_labels`."""
