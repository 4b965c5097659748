"""Boxes, results, errors, settings and the model file: what every method shares."""
