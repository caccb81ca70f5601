"""Suggests the known name that a mistyped name was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches


def closest(name: str, known: Iterable[str], similarity: float = 0.6) -> str | None:
    """Returns the most similar known name, or None if none reaches `similarity`, which runs from 0 to 1."""
    return next(iter(get_close_matches(name, list(known), 1, similarity)), None)


def did_you_mean(name: str | None) -> str:
    """Returns the question that suggests `name`, or an empty string if there is no name to suggest."""
    return f"did you mean {name}?" if name else ""
