"""The command `cells apply`."""
