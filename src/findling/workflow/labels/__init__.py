"""Work on labels alone: `check.check_labels` and `convert.write_dataset`."""
