"""Logistic regression without a chosen penalty."""
