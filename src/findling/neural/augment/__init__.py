"""Augmented crops of the training pictures: `augmenter.Augmenter`."""
