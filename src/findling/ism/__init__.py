"""The Implicit Shape Model of Leibe, Leonardis and Schiele: parts vote for their object.

Entry points: `detector.ShapeDetector`, `training.trainer.train`, and `method` for the workflow.
"""
