"""Algorithms for projective trees, in which no two arcs cross.

`eisner.py` finds the best tree under first-order scores, and `subtrees.py` under second-order scores.
`regions.py` counts the first-order local optima, and `optima.py` lists and samples them. `problem.py` offers
all this to the rest of the package.
"""
