"""Pseudo-labels from one box: `labelling.BoxedClip` and `label_folder.LabelFolder`."""
