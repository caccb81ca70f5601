"""Parses the text of a /metrics body into samples."""
