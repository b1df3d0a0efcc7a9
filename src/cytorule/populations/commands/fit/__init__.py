"""`populations fit`."""
