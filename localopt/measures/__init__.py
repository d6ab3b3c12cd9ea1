"""What is worked out for each sentence. A measure is one module, and `registry.py` lists them."""
