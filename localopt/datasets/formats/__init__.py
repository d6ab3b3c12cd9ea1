"""Readers of score files. Each lists a file's sentences, and leaves their layout to others."""
