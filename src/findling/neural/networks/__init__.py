"""One module a method: its layers, targets, loss and decoding, and the recipe that trains it."""
