"""Classifiers of single events, which give a score per class and no decision."""
