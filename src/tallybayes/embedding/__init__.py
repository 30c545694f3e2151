"""Sentence encoders: finding one, running it, and knowing it again."""
