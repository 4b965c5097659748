"""Parallel work: `threads.parallel_map` and `blas.one_blas_thread`."""
