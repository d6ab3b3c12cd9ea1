"""From a config to a run folder. `experiment.py` joins the steps."""
