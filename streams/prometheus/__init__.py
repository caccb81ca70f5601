"""Turns the samples that a Prometheus has stored into rounds."""
