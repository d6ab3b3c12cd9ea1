"""Reading and writing files: checked inputs, text, Parquet, and outputs that survive a crash."""
