"""The maths on one sentence's scores, with no knowledge of files or clusters. Start at `problem.py`."""
