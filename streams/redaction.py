"""Keeps a secret that was put in the wrong place out of messages."""

import re

HIDDEN = "…"
# Text this short can be a mistyped word or address, but not a generated key.
_PLAIN = re.compile(r"(?!bearer |basic )[\w .*/-]{0,19}(?::\d{0,6})?", re.I)
_REPLACEMENTS = [
    # This matches a URL that was treated as a file path and lost a slash. A URL's path can be a secret, as Slack's is.
    (re.compile(r"(https?):/(?!/)(?:.*@)?([\w.-]*(?::\d+)?)\S*?(?=[:,]?(?:\s|$))", re.I), rf"\1://\2/{HIDDEN}"),
    # This matches a URL that is quoted as a key or a name.
    (re.compile(r"""(['"])(https?://)(?:[^'"]*@)?([\w.-]*)[^'"]*""", re.I), rf"\1\2\3/{HIDDEN}"),
    (re.compile(r"""(['"](?:bearer|basic) )[^'"]*""", re.I), rf"\1{HIDDEN}"),
    (re.compile(r"(://)\S{1,4096}@"), r"\1"),
    (re.compile(r"(?<![\w.-])[\w.-]{1,256}:(?!//)\S{1,4096}@"), ""),
    (re.compile(r"(://[^\s?]{1,4096}\?|hooks\.slack\.com/)\S*?(?=[:,]?(?:\s|$))"), rf"\1{HIDDEN}"),
]


def redacted(message: str) -> str:
    """Returns the message without the parts of its URLs that can be credentials."""
    for pattern, replacement in _REPLACEMENTS:
        message = pattern.sub(replacement, message)
    return message


def without_paths(message: str) -> str:
    """Like `redacted`, but also hides the path of every URL, for messages in which a path may be a secret."""
    return re.sub(r"""(://[^\s/]*/)[^\s'")]+""", rf"\1{HIDDEN}", redacted(message))


def address_in(url: str) -> str:
    """Returns the host and port of a URL, even a malformed one. Any other part may be a secret."""
    return re.split(r"[/?#]", url.split("://", 1)[-1].rpartition("@")[2])[0]


def quoted(text: str) -> str:
    """Quotes a rejected value for an error message, or returns "the value" if it could be a secret."""
    return repr(text) if _PLAIN.fullmatch(text) else "the value"
