"""Reads saved series: query API responses, dumps, exposition text with timestamps, and Grafana's CSV."""

from streams.importing.series.reading import is_series, read_series

__all__ = ["is_series", "read_series"]
