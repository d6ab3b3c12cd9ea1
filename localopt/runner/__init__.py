"""Carrying out a run: checking its inputs, training parsers, computing results and showing progress.

Start at `folder_run.py`.
"""
