"""SSD: `network.recipe`, and its `multibox` loss."""
