"""The joint deep pedestrian detector of Ouyang and Wang (2013), which rescores proposals."""
