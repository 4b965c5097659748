"""Pseudo-labels from one box in a video: `labelling.BoxedClip` and `training_set.clip_frames`."""
