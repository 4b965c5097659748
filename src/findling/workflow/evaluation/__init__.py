"""Scoring a model: `evaluate.evaluate` and `pascal.pascal`."""
