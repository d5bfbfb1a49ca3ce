"""One module for each topic, whose CASES `python -m benchmarks` times."""
