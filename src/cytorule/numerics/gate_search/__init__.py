"""The search for a few gates that enclose the wanted events."""
