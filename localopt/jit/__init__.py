"""Compiling functions with Numba: the decorators, and the cache of compiled code."""
