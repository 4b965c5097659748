"""The latent SVM: its `cache` of examples, the `pruning` of that cache, and its `solver`."""
