"""The lists of training steps: `default`, and that of the `paper`."""
