"""Mining latent positives and hard negatives: `miner.Miner`."""
