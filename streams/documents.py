"""Limits on the shape of a TOML, JSON or YAML document, checked before anything else walks it."""

# This is far deeper than any of our formats, and far too shallow to overflow Python's stack.
MAX_DEPTH = 100
# Keys count too. The limit guards against YAML aliases, which let a small file expand to billions of values.
MAX_VALUES = 1_000_000
# Python refuses to print a number of thousands of digits.
MAX_DIGITS = 100

TOO_DEEP = f"it is nested over {MAX_DEPTH} deep"
TOO_MANY = f"it has over {MAX_VALUES:,} keys and values, counting each use of an alias"
TOO_LONG = f"it has a number of over {MAX_DIGITS} digits"


def check_shape(document: object) -> None:
    """Raises ValueError, naming the limit, if the document is too deep or too large or has too long a number."""
    level, count, too_large = [document], 0, 10**MAX_DIGITS
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for value in level:
            if isinstance(value, dict | list):
                count += len(value) * (2 if isinstance(value, dict) else 1)
                if count > MAX_VALUES:
                    raise ValueError(TOO_MANY)
                below += value.values() if isinstance(value, dict) else value
            elif isinstance(value, int) and abs(value) >= too_large:
                raise ValueError(TOO_LONG)
        level = below
    if level:
        raise ValueError(TOO_DEEP)
