"""Scripts that reproduce the measurements and plots in docs/."""
