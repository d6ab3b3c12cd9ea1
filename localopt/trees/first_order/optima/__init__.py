"""The optima themselves: all of them, the best ones in order, or a uniform sample."""
