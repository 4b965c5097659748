"""The label formats of public benchmarks, which are read but not written."""
