"""Randomized hill climbing: uniform starts, one climb, and many restarts."""
