"""The maths on one sentence's scores. It knows nothing of files or clusters. Start at `problem.py`."""
