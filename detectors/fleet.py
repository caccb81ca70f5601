"""The core that `watch`, `detect` and `replay` share: a detector for each group."""

from collections.abc import Iterable

from detectors.group import GroupDetector, Outcome
from detectors.samples import GroupKey, Round
from detectors.settings import Settings
from detectors.window.group import Window
from detectors.window.hours import Hour

TICK_INTERVAL_MS = 5_000
# No ticks are written while the broker or the workers are away, and that time says nothing of the scraper.
_LONGEST_TICK_MS = 2 * TICK_INTERVAL_MS
MAX_GROUPS = 10_000


class Fleet:
    def __init__(
        self, settings: Settings, groups: Iterable[GroupDetector] = (), ticked_at_ms: int | None = None
    ) -> None:
        self.settings = settings
        self.groups: dict[GroupKey, GroupDetector] = {group.window.group: group for group in groups}
        self.ticked_at_ms = ticked_at_ms

    def on_round(self, round_: Round) -> Outcome:
        group = self.groups.get(round_.group)
        if group is None:
            if not (round_.pods or round_.departed or round_.routers or round_.cluster):
                return Outcome()  # The scraper cannot know that this group was idle when its pods left.
            if len(self.groups) >= MAX_GROUPS:
                return Outcome(dropped="too_many_groups")
            group = self.groups[round_.group] = GroupDetector(Window(round_.group))
        outcome = group.on_round(round_, self.settings)
        if group.is_finished:
            self._forget(round_.group, outcome)
        return self._with_links(outcome)

    def on_group_moved(self, key: GroupKey, time_ms: int) -> Outcome:
        """Closes the group's incidents and forgets the group.

        Another fleet judges the group from now on, and will announce anew what is still wrong.
        """
        outcome = Outcome()
        if group := self.groups.get(key):
            outcome.attempt("departures", group.close_all, "superseded", time_ms, self.settings, outcome)
            self._forget(key, outcome)
        return self._with_links(outcome)

    def on_tick(self, time_ms: int) -> Outcome:
        since_ms, self.ticked_at_ms = self.ticked_at_ms, time_ms
        elapsed_ms = 0 if since_ms is None else min(max(0, time_ms - since_ms), _LONGEST_TICK_MS)
        outcome = Outcome()
        for key, group in list(self.groups.items()):
            outcome.attempt("tick", group.on_tick, time_ms, elapsed_ms, self.settings, outcome)
            if group.is_finished:
                self._forget(key, outcome)
        return self._with_links(outcome)

    def open_hours(self) -> list[Hour]:
        """Returns the totals so far of the hours that are under way."""
        return [hour for group in self.groups.values() for hour in group.window.hours.open]

    def _forget(self, key: GroupKey, outcome: Outcome) -> None:
        outcome.hours += self.groups.pop(key).window.hours.open

    def _with_links(self, outcome: Outcome) -> Outcome:
        outcome.findings = list(map(self.settings.links.added_to, outcome.findings))
        return outcome
