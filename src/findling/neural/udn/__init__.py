"""The joint deep detector of Ouyang and Wang (2013): `training.train`, `detector.Rescorer`."""
