"""The command `cells stability`."""
