"""What users do with any method: train, load, detect, evaluate."""
