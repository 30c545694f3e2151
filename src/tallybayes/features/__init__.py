"""Rows to what is tallied: tokens, terms, categories, bins and numbers."""
