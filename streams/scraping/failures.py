"""Classifies a failed scrape by its HTTP status or its error text."""

import re

from detectors.samples import MAX_STATUS, MAX_TEXT_LENGTH, Problem, ProblemKind

_HINTS = {401: "; check the credentials", 403: "; check the credentials", 404: "; check the path"}
_KINDS: tuple[tuple[ProblemKind, re.Pattern[str]], ...] = (
    ("refused", re.compile("refused", re.I)),
    ("timeout", re.compile("time.{0,2}out|deadline", re.I)),
    ("dns", re.compile("resolv|dns|no such host|not known", re.I)),
    ("tls", re.compile("tls|ssl|certificate", re.I)),
)


def status_problem(status: int) -> Problem:
    return Problem(
        "http_error", f"HTTP {status}{_HINTS.get(status, '')}", status if 0 <= status <= MAX_STATUS else None
    )


def described_problem(error: str) -> Problem:
    """Classifies a failure of which only the error text is known, as in a recording."""
    kind: ProblemKind = next((kind for kind, pattern in _KINDS if pattern.search(error)), "unreachable")
    return Problem(kind, error[:MAX_TEXT_LENGTH] or "no answer")
