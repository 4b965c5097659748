"""Training: `train.train` and `compare.compare`, which both rest on `run.train_and_validate`."""
