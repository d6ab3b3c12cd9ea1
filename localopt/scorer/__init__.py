"""A first-order arc scorer: a linear model over hashed features."""
