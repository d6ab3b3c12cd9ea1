"""Tasks on a Dask cluster: connecting, dispatching, and surviving its faults."""
