"""Samples, folds and blend weights."""
