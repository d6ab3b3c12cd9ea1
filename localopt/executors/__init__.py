"""Where tasks run: in this process, or on Dask. Nothing here knows of sentences."""
