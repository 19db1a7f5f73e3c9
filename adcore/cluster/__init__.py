"""Running on Dask."""
