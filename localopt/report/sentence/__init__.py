"""Showing one sentence and its local optima, as prose, tables and drawings."""
