"""Errors that the user has to fix."""

from streams.redaction import redacted


class InputError(Exception):
    """Bad usage, config or input. The message names the cause and the place, and is shown as it is."""

    def __init__(self, message: str = "", *more: object) -> None:
        # A path or name in the message may be a URL with credentials that was given by mistake.
        super().__init__(redacted(str(message)), *more)


def describe_os_error(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
