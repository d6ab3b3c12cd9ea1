"""Runs tasks in this process or on a Dask cluster. This package knows nothing about sentences."""
