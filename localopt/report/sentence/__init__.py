"""One sentence and its optima, as words, tables and drawings."""
