"""Numba kernels: the `jit.kernel` decorator, its disk `cache`, and `simd` vectors."""
