"""Accuracy studies too slow for the tests; run each with `python -m`."""
