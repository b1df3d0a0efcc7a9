"""The command `cells export`."""
