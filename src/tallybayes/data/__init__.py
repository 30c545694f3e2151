"""Rows, labels and schemas: what the input is, before any model reads it."""
