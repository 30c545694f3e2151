"""Answering rows that arrive as JSON: over HTTP, or as lines. Only `app` and `server` need the `serve` extra."""
