"""Readers of score files. Each yields a file's arrays with their sentence ids, without interpreting them."""
