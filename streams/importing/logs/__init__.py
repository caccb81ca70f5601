"""Reads the logs of vLLM and SGLang as rounds."""

from streams.importing.logs.reading import has_stats, is_log, read_logs

__all__ = ["has_stats", "is_log", "read_logs"]
