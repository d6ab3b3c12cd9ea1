"""Projective trees, in which no two arcs cross. `regions.py` counts their first-order optima."""
