"""Carrying sealed work and values to other processes, a Dask cluster or the disk. Nothing here looks inside them."""
