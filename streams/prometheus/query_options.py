"""Adapts queries to what a store has rejected so far, so that the differences between stores need no settings."""

import re
from collections.abc import Collection
from urllib.parse import quote_plus

# By default Thanos would merge an HA pair's series one by one, and leave out a store that fails.
_THANOS_OPTIONS = {"dedup": "false", "partial_response": "false"}
# VictoriaMetrics accepts queries of up to 16 KiB.
_MAX_POSTED_BYTES = 16_000
# Many proxies allow 8 KiB for the URL and headers together, and a token needs part of that.
_MAX_IN_URL_BYTES = 6000
_MIN_QUERY_BYTES = 1000
# This is the whole error message of OpenShift's kube-rbac-proxy when the namespace parameter is missing.
NO_NAMESPACE = "The request or configuration is malformed"
_NO_NAME_PATTERNS = re.compile(r"unsupported match\w* for the __name__|exact matcher on __name__")


class QueryOptions:
    def __init__(self, in_url: Collection[str], namespace: str | None) -> None:
        """`in_url` names the parameters in the user's own URL, which take precedence."""
        self.method = "POST"
        self.takes_name_patterns = True
        self.parameters = {name: text for name, text in _THANOS_OPTIONS.items() if name not in in_url}
        # These go in the URL whatever the method, as that is where a proxy looks.
        self.scope: dict[str, str] = {}
        self._namespace = None if "namespace" in in_url else namespace
        self._max_query_bytes = _MAX_POSTED_BYTES

    def fits(self, query: str) -> bool:
        return len(quote_plus(query) if self.method == "GET" else query.encode()) <= self._max_query_bytes

    def adapt(self, status: int, said: str) -> bool:
        """Changes the options in response to a rejected query. Returns False if there is nothing left to change."""
        if status in (403, 405) and self.method == "POST":
            # Kubernetes authorizes a POST as a create, which a viewer's role does not allow.
            self.method, self._max_query_bytes = "GET", min(self._max_query_bytes, _MAX_IN_URL_BYTES)
        elif status == 400 and NO_NAMESPACE in said and self._namespace and not self.scope:
            self.scope = {"namespace": self._namespace}
        elif status == 400 and "Unknown name" in said and any(name in said for name in self.parameters):
            # Google refuses the parameters that others ignore.
            self.parameters = {}
        elif _NO_NAME_PATTERNS.search(said) and self.takes_name_patterns:
            self.takes_name_patterns = False
        elif is_too_long(status, said) and self._max_query_bytes > _MIN_QUERY_BYTES:
            self._max_query_bytes //= 2
        else:
            return False
        return True


def is_too_long(status: int, said: str) -> bool:
    return status in (414, 431) or "too long query" in said
