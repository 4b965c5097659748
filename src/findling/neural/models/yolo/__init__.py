"""YOLO v1 and v2: `v1.recipe`, `v2.recipe`, and their losses."""
