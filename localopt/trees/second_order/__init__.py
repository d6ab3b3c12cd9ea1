"""Algorithms for second-order scores, which add scores of siblings and grandparents to those of arcs.

`parts.py` checks the scores, and `scores.py` prepares them for compiled code. `climb.py` climbs to a local
optimum. `search.py` counts the local optima by an exhaustive search, which `node.py` prunes. `probe.py`
estimates beforehand whether that search is affordable. `proof.py` finds the best tree. `problem.py` offers
all this to the rest of the package.
"""
