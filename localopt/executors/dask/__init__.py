"""Runs tasks on a Dask cluster: connects to it, sends it tasks, and recovers from its faults."""
