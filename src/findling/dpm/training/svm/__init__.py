"""The latent SVM: its `cache` of examples, and its `solver`."""
