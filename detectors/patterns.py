"""Names with wildcards, as the config and silences take them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"[*?]|\[!?.[^\]]*\]")


def is_pattern(wanted: str) -> bool:
    """Whether a name is a shell-style pattern. Brackets alone do not make one, because real names have them."""
    return "*" in wanted or "?" in wanted


def matches(wanted: str, name: str | None) -> bool:
    return name is not None and (name == wanted or (is_pattern(wanted) and fnmatchcase(name, wanted)))


def matching(wanted: Iterable[str], name: str | None) -> list[str]:
    """Returns those that match, from the most general pattern to the exact name, in an order that is always the same.

    A pattern is the more specific, the more characters it has besides its wildcards.
    """
    found = (each for each in wanted if matches(each, name))
    return sorted(found, key=lambda each: (each == name, len(_WILDCARD.sub("", each)), each))
