"""Writes recordings, and reads them back as rounds."""
