"""Texts to tokens, and tokens to bags of terms."""
