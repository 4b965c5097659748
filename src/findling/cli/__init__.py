"""The command: each module parses its arguments, calls the library and prints."""
