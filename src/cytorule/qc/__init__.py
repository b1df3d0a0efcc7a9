"""Checks on samples that every job shares."""
