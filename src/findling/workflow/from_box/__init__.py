"""Pseudo-labels from one box in a video: `training_set.clip_frames`."""
