"""Algorithms on one sentence's scores: climbing, finding the best tree, and counting the local optima.

Nothing here knows about files or clusters. Start reading at `problem.py`.
"""
