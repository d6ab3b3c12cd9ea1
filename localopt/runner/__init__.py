"""One run: its trials, its plan, a worker's job, and its progress. Start at `folder_run.py`."""
