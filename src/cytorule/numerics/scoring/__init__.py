"""Scoring events with a fitted classifier."""
