"""How work runs: `progress.Progress`, `budget.Budget`, `parallel`, `cluster` and `kernels`."""
