"""Running extraction and training on a Dask cluster."""
