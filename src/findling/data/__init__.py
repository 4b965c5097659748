"""Labelled pictures: `dataset.Dataset`, `sample.Sample` and `reading.api.read_dataset`."""
