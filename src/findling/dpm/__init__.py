"""Deformable part models, after voc-release5.

Entry points: `detector.PartDetector`, `training.trainer.train`, and `method` for the workflow.
"""
