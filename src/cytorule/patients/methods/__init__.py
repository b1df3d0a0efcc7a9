"""The ways to fit a classifier of patients."""
