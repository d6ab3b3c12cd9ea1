"""Carrying out a run: checking its inputs, training, measuring and showing progress.

Start at `folder_run.py`.
"""
