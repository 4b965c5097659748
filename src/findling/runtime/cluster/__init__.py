"""Work on a Dask cluster. `pool.connect` opens one."""
