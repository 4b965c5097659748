"""The label formats of other programs that are read but not written."""
