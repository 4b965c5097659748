"""Masks as label files store them: `mask.Mask`, polygons and run-length coding."""
