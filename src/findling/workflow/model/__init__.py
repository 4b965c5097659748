"""A stored or imported model: `model.Model`, and `loading.load`."""
