"""A folder per `cells` command: `run.py` does the work and `result.py` tells of it."""
