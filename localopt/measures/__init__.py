"""This package holds the measures, which are the things that a run computes for each sentence.

Examples are the number of local optima and the accuracy. `registry.py` lists them all.
"""
