"""Counting the local optima of first-order scores.

`layered.py` has the algorithm, and `count.py` chooses between an exact count and an estimate.
"""
