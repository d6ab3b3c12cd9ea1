"""This package reads and checks each kind of input, and turns it into sentences with scores.

A checked input is cut into chunks of sentences, which workers read. `kinds.py` lists the kinds.
"""
