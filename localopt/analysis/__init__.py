"""Tables, and all that is read from them. Nothing here counts, or starts a cluster."""
