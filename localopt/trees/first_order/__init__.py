"""Algorithms for first-order models, in which a tree scores the sum of its arcs.

For these models, Theorem 1 proves that n words have at most 2^(n-1) local optima. "Figure 1", the lemmas and
the corollaries are those of Tao Lei's proof of it, which `docs/method.md` summarises. Read `figure1.py`
first, and then `counting/`.
"""
