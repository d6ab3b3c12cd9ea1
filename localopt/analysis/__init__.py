"""Tables from stored rows, and groups and comparisons from tables. Nothing here starts a cluster."""
