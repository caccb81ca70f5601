"""Detects that a scraper cannot reach any of its targets, which no single group's round can show."""

from collections import defaultdict
from collections.abc import Sequence

from detectors.incidents.findings import cause_key
from detectors.samples import DISCOVERY_PROBLEMS, NO_CONTACT, GroupKey, Isolation, Round

_TOGETHER_MS = 60_000  # A group that stopped earlier had a fault of its own.

_Target = tuple[str | None, str | None, str]


class IsolationTracker:
    def __init__(self) -> None:
        self._reached_at_ms: dict[tuple[GroupKey, str], int] = {}
        self._key: str | None = None

    def recall(self, group: GroupKey, pod: str, reached_at_ms: int) -> None:
        self._reached_at_ms.setdefault((group, pod), reached_at_ms)

    def isolation(self, rounds: Sequence[Round]) -> Isolation | None:
        """Checks all rounds of one interval for isolation.

        Any response, even an error, shows that the network works.
        """
        before, self._reached_at_ms, is_any_reached = self._reached_at_ms, {}, False
        for round_ in rounds:
            for sample in round_.pods:
                place = round_.group, sample.pod
                if sample.problem is None or sample.problem.kind not in NO_CONTACT | DISCOVERY_PROBLEMS:
                    self._reached_at_ms[place], is_any_reached = round_.time_ms, True
                elif place in before:
                    self._reached_at_ms[place] = before[place]
        targets = set() if is_any_reached else _out_of_reach(rounds)
        # An isolation keeps its key until it ends, even if the pods that revealed it are replaced.
        self._key = (self._key or self._new_key(rounds)) if targets else None
        return Isolation(self._key, len(targets)) if self._key else None

    def _new_key(self, rounds: Sequence[Round]) -> str | None:
        last_ms = max(self._reached_at_ms.values(), default=0)
        lost: dict[GroupKey, set[_Target]] = defaultdict(set)
        for round_ in rounds:
            for sample in (each for each in round_.pods if each.kind == "model" and not each.terminating):
                reached_at_ms = self._reached_at_ms.get((round_.group, sample.pod))
                if reached_at_ms is not None and last_ms - reached_at_ms <= max(_TOGETHER_MS, round_.interval_ms):
                    lost[round_.group].add(_target(round_.group, sample.pod))
        # Groups of the same pods are servers with several models, and fail as one.
        if len(set(map(frozenset, lost.values()))) < 2:
            return None
        # The key depends only on the fleet, so that a redundant scraper, a restarted scraper and a replay all agree on
        # it.
        return cause_key("scraper_reaches_nothing", sorted(str(each.group) for each in rounds if _has_models(each)))


def _has_models(round_: Round) -> bool:
    return any(sample.kind == "model" for sample in round_.pods)


def _target(group: GroupKey, pod: str) -> _Target:
    return group.cluster, group.namespace, pod


def _out_of_reach(rounds: Sequence[Round]) -> set[_Target]:
    return {
        _target(round_.group, sample.pod)
        for round_ in rounds
        for sample in round_.pods
        if sample.problem and sample.problem.kind in NO_CONTACT
    }
