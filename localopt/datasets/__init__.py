"""Each kind of input, as chunks that a worker turns into sentences. `kinds.py` lists the kinds."""
