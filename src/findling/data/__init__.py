"""Labelled data sets, and one module for each label format."""
