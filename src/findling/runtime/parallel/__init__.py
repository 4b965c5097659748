"""Parallel work: `threads.parallel_map`, `pool.open_pool` and `blas.one_blas_thread`."""
