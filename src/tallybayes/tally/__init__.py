"""Counts and moments that add and subtract. A tally holds observed facts only."""
