"""Scores of single arcs, which the theorem covers. Read `figure1.py` first, and then `counting/`."""
