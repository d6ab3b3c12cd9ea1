"""This package makes a run's tables from its stored results, and then computes statistics from the tables.

These include means over replicates and comparisons of trials. Nothing here starts a cluster.
"""
