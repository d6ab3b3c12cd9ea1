"""Producing first-order local optima as trees: all of them, the best ones in order, or a uniform sample."""
