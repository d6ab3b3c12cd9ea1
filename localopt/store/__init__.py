"""The run folder: its manifest and lock, the work that is stored in it, and its tables."""
