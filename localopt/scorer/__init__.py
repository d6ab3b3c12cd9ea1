"""The built-in parser, of first or second order: a linear model over hashed features."""
