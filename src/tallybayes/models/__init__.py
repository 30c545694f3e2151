"""Tally and settings to log p(x | y), and Bayes' rule."""
