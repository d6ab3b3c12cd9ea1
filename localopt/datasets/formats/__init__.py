"""Readers of score files. Each yields matrices as they are stored, and leaves their layout to others.

A file that cannot be read raises InputError. A single bad matrix is yielded with its fault instead.
"""
