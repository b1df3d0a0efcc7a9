"""Integer look-up tables."""
