"""The decorators that compile functions with Numba, and the cache of the compiled code."""
