"""Data files to batches, and named arrays to and from a file."""
