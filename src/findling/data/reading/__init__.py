"""From label files to a data set: `api.read_dataset`."""
