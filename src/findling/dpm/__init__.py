"""Deformable part models, after voc-release5."""
