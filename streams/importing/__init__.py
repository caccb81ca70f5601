"""Reads logs, saved series and folders of /metrics bodies, for users who have no recording."""
