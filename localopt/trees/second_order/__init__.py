"""Algorithms for second-order scores, which add scores of siblings and grandparents to those of arcs.

`parts.py` checks the scores, and `scores.py` prepares them for compiled code. `climb.py` climbs to a local
optimum. `search.py` counts the optima, pruning with `node.py`, if `probe.py` estimates that the budget is
enough. `proof.py` finds the best tree. `problem.py` offers all this to the rest of the package.
"""
