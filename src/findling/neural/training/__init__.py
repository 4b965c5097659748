"""The one trainer, augmenter and backbone loader under every network."""
