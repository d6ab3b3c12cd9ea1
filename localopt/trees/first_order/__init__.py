"""Algorithms for first-order models, in which a tree scores the sum of its arcs.

Tao Lei proved that under such a model, n words have at most 2^(n-1) local optima. Wherever this package cites
Theorem 1, Figure 1, a lemma or a corollary, it means that proof, which `docs/method.md` summarises. Read
`figure1.py` first, and then `counting/`.
"""
