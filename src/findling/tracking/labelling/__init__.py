"""Pseudo-labels from one box: `reservoir`, then `frame_selection`, then `distractors`."""
