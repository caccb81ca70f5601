"""The numbers of a period."""

from array import array
from collections.abc import Iterator, KeysView, Mapping, Sequence
from functools import lru_cache
from itertools import repeat

from detectors.signals import SIGNALS
from detectors.window.table import Table

_ALL = Table({name: signal for name, signal in SIGNALS.items() if signal.kind != "gauge" or signal.each_round})
_PLACES, _WIDTH = _ALL.places, len(_ALL.names)


@lru_cache(maxsize=256)
def _known(names: tuple[str, ...]) -> KeysView[str]:
    """Shared by all that have these columns. A later release may have stored more."""
    return dict.fromkeys(name for name in names if name in _PLACES).keys()


class Work(Mapping[str, float]):
    """By column and summed over engines: each counter's increase, and each gauge in gauge x seconds.

    What the pod does not export is not `in` it, and reads as 0.
    """

    __slots__ = ("_given", "_numbers")

    def __init__(self, amounts: Mapping[str, float]) -> None:
        self._given = _known(tuple(amounts))
        self._numbers = array("d", list(map(amounts.get, _ALL.names, repeat(0.0))))

    def __getitem__(self, name: str) -> float:
        return self._numbers[_PLACES[name]]

    def __contains__(self, name: object) -> bool:
        return name in self._given

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def keys(self) -> KeysView[str]:
        return self._given

    def __len__(self) -> int:
        return len(self._given)


class AddedWork(Work):
    """Adds up only what is asked for, since a rule reads few of the columns."""

    __slots__ = ("_totals",)

    def __init__(self, parts: Sequence[Work]) -> None:
        self._given = parts[-1]._given
        self._totals: dict[str, float] = {}
        self._numbers = array("d", b"".join([part._numbers for part in parts]))

    def __getitem__(self, name: str) -> float:
        if (total := self._totals.get(name)) is None:
            total = self._totals[name] = sum(self.column(name))
        return total

    def column(self, name: str) -> Sequence[float]:
        """Each part's."""
        return self._numbers[_PLACES[name] :: _WIDTH]
