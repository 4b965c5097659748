"""One module for each label format, with `recognises`, `discover` and perhaps `write`."""
