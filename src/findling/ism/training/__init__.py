"""Learning an Implicit Shape Model: `trainer.train`."""
