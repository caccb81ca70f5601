"""Tracks which rules had the data that they need during a replay, so that "no incidents" does not mislead."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from detectors import phrases
from detectors.group import GroupDetector
from detectors.samples import INFRASTRUCTURE, GroupKey
from detectors.settings import Settings
from detectors.status import failure_of, rule_statuses
from detectors.window.pod import PodHistory

_JUDGING = ("ok", "pending", "firing")
# If one of these rules lacks data, the replay can miss the most common faults.
_BASIC_RULES = ("engine_stall", "queue_growth", "queue_delay")
_MAX_GROUPS = 200
# A rule that cannot judge after an hour mostly lacks a series for good, and asking it in every period of a week would
# be a good part of the replay's cost. One that could judge only between two askings is safely reported as unable.
_EARLY_PERIODS, _LATER_EVERY_PERIODS = 120, 10
# A rule finds nothing wrong with its first readings, though no fault could have lasted long enough yet.
_LEAST_MS = 60_000
_TOO_SHORT = "there is too little data, as most faults must last a minute"


class _OptionalSeries(NamedTuple):
    """A common fault that a rule misses when an optional series is absent."""

    rule: str
    words: str
    lack: str
    is_shown_by: Callable[[PodHistory], bool]
    # If the data's reader knows this other rule to be blind, the series is there but does not show the fault.
    needs_rule: str = ""


_OPTIONAL_SERIES = (
    _OptionalSeries(
        "engine_stall",
        "of an engine that looks idle",
        "the data does not show the clients that wait for a pod",
        lambda pod: (
            bool(pod.server) and any(pod.server.at(key, -1) is not None for key in ("open_files", "http_requests"))
        ),
        needs_rule="abandoned_requests",
    ),
    _OptionalSeries(
        "kv_pressure",
        "unless the cache stays full or leaks",
        "no pod has given a count of preemptions",
        lambda pod: any(engine.preemptions is not None for engine in pod.engines.values()),
    ),
)


class JudgedRules:
    def __init__(self, settings: Settings, blind_rules: Mapping[str, str]) -> None:
        """`blind_rules` maps each rule to a reason why it cannot work, where only the data's reader knows one."""
        self._settings, self._blind_rules = settings, blind_rules
        # By group and rule: why it could not judge when it was last asked, or None once it could.
        self._lacks: dict[GroupKey, dict[str, str | None]] = {}
        self._periods: dict[GroupKey, int] = {}
        self._unshown = list(_OPTIONAL_SERIES)
        # By rule, the first error that has kept it from judging. It may have missed a fault, whatever it did besides.
        self.failures: dict[str, str] = {}

    def observe(self, group: GroupDetector) -> None:
        for name, rule in self._settings.all_rules.items() if group.errors.recent else ():
            if failure := failure_of(rule, group):
                self.failures.setdefault(name, failure)
        key = group.window.group
        if (lacks := self._lacks.get(key)) is not None:
            for track, _ in group.incidents.announced():  # An incident can open and end between two askings.
                lacks[track.rule] = None
            if group.window.closes_period:
                self._periods[key] = periods = self._periods.get(key, 0) + 1
                if periods <= _EARLY_PERIODS or periods % _LATER_EVERY_PERIODS == 0:
                    self._ask(group, lacks)
        elif len(self._lacks) < _MAX_GROUPS and (key.role == INFRASTRUCTURE or group.window.answering):
            self._ask(group, self._lacks.setdefault(key, {}))

    def _ask(self, group: GroupDetector, lacks: dict[str, str | None]) -> None:
        """Asks the rules that have not yet been able to judge this group whether they can now."""
        asked = [name for name in self._settings.all_rules if lacks.get(name, "") is not None]
        pods, now_ms = group.window.expected, group.window.now_ms
        is_short = all(now_ms - pod.first_seen_ms + group.window.interval_ms < _LEAST_MS for pod in pods)
        self._unshown = [
            part
            for part in self._unshown
            if part.needs_rule in self._blind_rules or not any(map(part.is_shown_by, group.window.answering))
        ]
        for name, status in rule_statuses(group, self._settings, asked).items():
            if name in self._blind_rules and status.state != "firing":
                lacks[name] = self._blind_rules[name]
            elif is_short and status.state in ("ok", "pending"):
                lacks[name] = _TOO_SHORT
            elif (
                status.state != "inhibited" or lacks.get(name, _TOO_SHORT) == _TOO_SHORT
            ):  # An inhibited rule does not say what data it lacks.
                lacks[name] = None if status.state in _JUDGING else status.reason

    def may_be_blind_to(self, key: GroupKey) -> bool:
        return key not in self._lacks or any(self._lacks[key][name] for name in _BASIC_RULES)

    @property
    def able(self) -> list[str]:
        """The rules that could be evaluated in at least one group."""
        sound = (name for name in self._settings.all_rules if name not in self.failures)
        return [name for name in sound if any(each[name] is None for each in self._lacks.values())]

    @property
    def unable(self) -> dict[str, list[str]]:
        """The rules that could not be evaluated, by reason.

        This includes rules that missed only some models or faults.
        """
        by_reason, able = self._unable_in_groups(), self.able
        return by_reason | {part.lack: [f"{part.rule} {part.words}"] for part in self._unshown if part.rule in able}

    def _unable_in_groups(self) -> dict[str, list[str]]:
        by_reason, able = defaultdict(list), self.able
        models = {key: lacks for key, lacks in self._lacks.items() if key.role != INFRASTRUCTURE}
        for name in self._settings.all_rules:
            blind = {str(key): reason for key, lacks in models.items() if (reason := lacks[name])}
            if name in self.failures:
                by_reason[self.failures[name]].append(name)
            elif blind and (name not in able or len(blind) < len(models)):
                where = f" in {phrases.listed(list(blind))}" if name in able else ""
                by_reason[next(iter(blind.values()))].append(name + where)
        return by_reason

    @property
    def blind_spots(self) -> list[str]:
        unable = (name for names in self._unable_in_groups().values() for name in names)
        return [name for name in unable if name.partition(" ")[0] in (*_BASIC_RULES, *self.failures)]

    @property
    def worst_lacks(self) -> dict[str, list[str]]:
        """The part of `unable` that hides the commonest faults: stalls, queues, a full cache and pods that are down."""
        wanted = (*_BASIC_RULES, "target_down", "kv_pressure", *self.failures)
        kept = {why: [n for n in names if n.partition(" ")[0] in wanted] for why, names in self.unable.items()}
        return {why: names for why, names in kept.items() if names}

    @property
    def share(self) -> str:
        return f"{len(self.able)} of {len(self._settings.all_rules)} rules"
