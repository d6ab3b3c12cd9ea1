"""localopt's public functions, which check their arguments and call its other packages to do the work."""
