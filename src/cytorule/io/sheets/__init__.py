"""Sample sheets and feature tables."""
