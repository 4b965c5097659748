"""One module for each command. Each parses its options, calls the library and prints."""
