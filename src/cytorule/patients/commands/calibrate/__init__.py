"""The command `patients calibrate`."""
