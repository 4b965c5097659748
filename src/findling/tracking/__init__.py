"""Trackers: `single` for a boxed target, `multi` for detections, `labelling` for pseudo-labels."""
