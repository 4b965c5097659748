"""The one trainer under every network: `trainer.train`, which takes a `recipe.Recipe`."""
