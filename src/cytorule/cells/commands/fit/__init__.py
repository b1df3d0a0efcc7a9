"""The command `cells fit`."""
