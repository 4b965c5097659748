"""Threads, time, progress and compiled kernels."""
