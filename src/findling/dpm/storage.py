"""Restoring a detector from the header and arrays of a model file."""

from findling.dpm.detector import PartDetector

unpack = PartDetector.restore
