"""`populations apply`."""
