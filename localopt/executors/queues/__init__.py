"""Starts Dask workers as jobs of a batch queue: SLURM, PBS, SGE or LSF."""
