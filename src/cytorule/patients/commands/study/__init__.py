"""The command `patients study`."""
