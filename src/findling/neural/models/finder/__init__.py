"""The default method, an anchor-free detector with RoI heads."""
