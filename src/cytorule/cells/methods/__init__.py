"""The ways to fit a rule for cells."""
