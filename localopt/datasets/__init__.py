"""Each kind of input, as a stream of sentences. `kinds.py` lists the kinds."""
