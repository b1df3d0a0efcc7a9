"""The command `patients predict`."""
