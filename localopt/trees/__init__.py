"""The maths on one matrix. Depends on NumPy and Numba only."""
