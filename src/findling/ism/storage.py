"""Restoring a detector from the header and arrays of a model file."""

from findling.ism.detector import ShapeDetector

unpack = ShapeDetector.restore
