"""Classifiers of single events. They are fitted on plain arrays, and give a score per class and no decision."""
