"""Initialisation: root shapes, first examples, the left-right split and parts."""
