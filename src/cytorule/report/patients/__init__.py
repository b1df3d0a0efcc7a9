"""The figures and methods of the `patients` commands."""
