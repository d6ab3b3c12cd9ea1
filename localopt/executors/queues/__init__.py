"""Dask workers as jobs of a batch queue."""
