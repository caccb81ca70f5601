"""The failures of a query that the caller can recover from."""

from streams.errors import InputError


class QueryTooLargeError(InputError):
    """The query exceeded a limit of time or size. It may succeed over a shorter range."""


class UnavailableError(InputError):
    """The store is unreachable or overloaded. The same query may succeed later."""


class SelectorRefusedError(InputError):
    """The store refused the form of a selector. The client's query options now say how to rewrite it."""
