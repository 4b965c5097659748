"""Training, validation and calibration: `train.train` and `compare.compare`."""
