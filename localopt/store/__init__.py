"""The folder in which a run keeps its manifest, its lock, its stored results and its tables."""
