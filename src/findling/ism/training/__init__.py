"""Learning an Implicit Shape Model."""
