"""Runs past data through the detectors, for replays, comparisons and truth files."""
