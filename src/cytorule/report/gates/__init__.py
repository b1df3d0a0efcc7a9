"""The reports of the `gates` commands."""
