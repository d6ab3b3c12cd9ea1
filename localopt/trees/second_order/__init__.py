"""Scores of arcs, consecutive siblings and grandparents: climbing, and counting by pruned search."""
