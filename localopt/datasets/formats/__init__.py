"""Readers of score files. Each yields a file's arrays with their ids, and leaves their meaning to others."""
