"""Scrapes targets and groups their samples into rounds."""
