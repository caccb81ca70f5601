"""One group's instance of a detector that the user has written, and the state of it that is checkpointed."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

# The limit for one detector in one group. Every checkpoint holds the whole state, so a list that only grows must not
# get in.
MAX_STATE_BYTES = 256 * 1024


class DetectorError(Exception):
    """The user's code has raised an error or has broken its contract. The text is the whole message."""


@contextmanager
def guarded(action: str) -> Iterator[None]:
    """Turns whatever the user's code raises into a DetectorError, so that even `sys.exit` ends no process."""
    try:
        yield
    except (DetectorError, KeyboardInterrupt):  # The latter is the operator's Ctrl-C.
        raise
    except BaseException as error:
        text = ""
        with suppress(Exception):
            text = as_line(str(error))
        raise DetectorError(f"{action} raised {type(error).__name__}: {text}".removesuffix(": ")) from error


def as_line(text: str) -> str:
    """Returns the text as one line that can be encoded."""
    return " ".join(text.encode(errors="replace").decode().split())


class Instance:
    """The user's object is made when it is first needed, so a checkpoint can be read without the user's module."""

    __slots__ = ("_detector", "_stored", "identity", "pods_judged")

    def __init__(self, identity: str, state: str | None = None, pods_judged: int = 0) -> None:
        # Stands for the class and its options. The state of one identity is never given to another.
        self.identity = identity
        self.pods_judged = pods_judged
        self._stored = state
        self._detector: Any = None

    def judge(self, create: Callable[[], Any], time_seconds: float, pods: Mapping[str, Mapping[str, float]]) -> object:
        if self._detector is None:
            self._detector = self._restored(create)
        with guarded("judge"):
            said = self._detector.judge(time_seconds, pods)
            return dict(said) if isinstance(said, Mapping) else said

    @property
    def state(self) -> str | None:
        """The JSON for a checkpoint. State that cannot be stored is left out here, and `dump_state` reports why."""
        try:
            return self.dump_state()
        except DetectorError:
            return None

    def dump_state(self) -> str | None:
        if self._detector is None:
            return self._stored
        with guarded("get_state"):
            if not hasattr(self._detector, "get_state"):
                return None
            state = self._detector.get_state()
            try:
                text = json.dumps(state, separators=(",", ":"))
            except (TypeError, ValueError, RecursionError) as error:
                raise DetectorError(f"get_state returned what is not plain data: {as_line(str(error))}") from None
        if len(text) > MAX_STATE_BYTES:
            raise DetectorError(f"get_state returned over {MAX_STATE_BYTES // 1024} KiB, which is not checkpointed")
        return text

    def _restored(self, create: Callable[[], Any]) -> Any:
        """Creates the detector with its stored state.

        If the state does not load, it is dropped with the half-restored object, and the next round starts afresh.
        """
        with guarded("its constructor"):
            detector = create()
        stored, self._stored = self._stored, None
        with guarded("set_state"):
            if stored is not None and hasattr(detector, "set_state"):
                detector.set_state(json.loads(stored))
        return detector
