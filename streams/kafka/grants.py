"""Reads the access token and its lifetime from a token endpoint's answer."""

import base64
import math
import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

# A space or a control character would break the login's message, which a broker may then quote.
TOKEN = re.compile(r"[!-~]+")
_UNSTATED_LIFETIME_SECONDS = 300


class Grant(NamedTuple):
    token: str
    lifetime_seconds: float


def grant_in(answer: dict[str, Any]) -> Grant | None:
    token = answer.get("access_token")
    if not isinstance(token, str) or not TOKEN.fullmatch(token):
        return None
    return Grant(token, _lifetime_seconds(token, answer.get("expires_in")))


def _lifetime_seconds(token: str, expires_in: Any) -> float:
    """Returns the token's lifetime from `expires_in`, which needs no correct clock, or else from its `exp` claim."""
    # `expires_in` is optional, and some endpoints give it as text.
    with suppress(TypeError, ValueError):
        if 0 < (stated_seconds := float(expires_in)) < math.inf:
            return stated_seconds
    with suppress(TypeError, ValueError, LookupError):
        claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        if 0 < (left_seconds := float(claims["exp"]) - time.time()) < math.inf:
            return left_seconds
    return _UNSTATED_LIFETIME_SECONDS
