"""Resampling, HOG and feature pyramids."""
