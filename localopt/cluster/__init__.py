"""Dask and batch queues: connect, dispatch and survive. Nothing here knows of sentences."""
