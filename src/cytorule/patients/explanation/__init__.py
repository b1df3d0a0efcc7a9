"""What tells the classes apart, in cells that can be seen and gated: populations, or shifts of a marker."""
