"""The config of a run: its keys, how it is read, and the trials that its sweep makes."""
