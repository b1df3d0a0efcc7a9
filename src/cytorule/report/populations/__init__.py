"""The figures and methods of the `populations` commands."""
