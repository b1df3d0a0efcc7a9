"""The command `patients fit`."""
