"""Training mixtures of star models with the latent SVM: `trainer.train`."""
