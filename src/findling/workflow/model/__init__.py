"""A stored or imported model: `model.Model`, and `load`."""
