"""The default method, an anchor-free detector: `recipe.recipe`, `head.FinderHead`."""
