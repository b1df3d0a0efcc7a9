"""The figures and methods of the `cells` commands."""
