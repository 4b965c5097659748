"""The default method, an anchor-free detector: `selection.train`, `head.FinderHead`."""
