"""Encoders: each turns a batch of rows into the input of one part."""
