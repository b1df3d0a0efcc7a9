"""Penalised logistic regression, and the choice of its penalty."""
