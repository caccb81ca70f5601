"""Which rounds a group takes, and what time it is.

A group follows one scraper. Its own clock advances as that scraper's timestamps do, except
that it never goes back and takes any jump as one interval, so no step of a wall clock
completes a hold or ages an incident.
"""

from dataclasses import dataclass, field
from typing import Literal

from detectors.samples import Round, Scraper
from detectors.scales import HARMLESS_LOST_SCRAPES, MINUTE_MS

Dropped = Literal["duplicate", "late", "standby", "unconfirmed_time", "too_many_groups"]

_JUMP_ROUNDS = 4
# A twin that is behind, or sees less, may only be the first to deliver a backlog after an outage.
_LESSER_TWIN_WAIT_MS = 30_000
_MAX_SCRAPERS = 8  # Scrapers that come and go would otherwise grow the state without end.


@dataclass(slots=True)
class LatestRound:
    """The latest round from one scraper."""

    scraper: Scraper
    sequence: int
    time_ms: int
    pods_reached: int
    # How many rounds it has sent since the followed scraper's last.
    rounds_alone: int = 0


@dataclass(slots=True)
class Admission:
    followed: Scraper | None = None
    heard: list[LatestRound] = field(default_factory=list)
    time_ms: int = 0
    clock_ms: int = 0
    clock_steps: int = 0
    pods_reached: int = 0
    # Whether the last admitted round came after a jump, so that rates across it mean nothing.
    jumped: bool = False

    @property
    def last_scraper(self) -> tuple[str, ...]:
        """Names the run that the last admitted round came from."""
        return (self.followed.id, self.followed.boot_id) if self.followed else ()

    def admit(self, round_: Round, silent_ms: int) -> Dropped | None:
        """Moves the clock to this round, or returns why the round is dropped. `silent_ms` is measured by ticks."""
        before = next((heard for heard in self.heard if heard.scraper == round_.scraper), None)
        # By time as well as by sequence, or one wild sequence number would shut a scraper out for good.
        if before and round_.sequence <= before.sequence and round_.time_ms <= max(before.time_ms, self.time_ms):
            return "duplicate" if round_.sequence == before.sequence else "late"
        now = self._remember(round_, before)
        if self.followed is None and self.clock_ms:
            return self._take_over(round_, now)
        if self.followed is None:
            self.followed, self.time_ms, self.clock_ms = round_.scraper, round_.time_ms, round_.time_ms
            self.pods_reached = now.pods_reached
            return None
        if round_.scraper != self.followed:
            if not self._should_follow(now, round_, silent_ms):
                return "standby"
            self.followed = round_.scraper
            if 0 <= self.time_ms - round_.time_ms <= _jump_ms(round_.interval_ms):
                return "late"
        for heard in self.heard:
            heard.rounds_alone = 0
        return self._advance(round_, before, now)

    def release(self) -> None:
        """Forgets the followed scraper, which has stopped, so that the next scraper is followed at once."""
        self.followed, self.heard = None, []

    def _take_over(self, round_: Round, now: LatestRound) -> Dropped | None:
        step_ms, jump_ms = round_.time_ms - self.time_ms, _jump_ms(round_.interval_ms)
        if -jump_ms <= step_ms <= 0:
            return "late"
        self.followed, self.jumped = round_.scraper, abs(step_ms) > jump_ms
        self.clock_steps += step_ms < 0
        self.clock_ms += round_.interval_ms if self.jumped else step_ms
        self.time_ms, self.pods_reached = round_.time_ms, now.pods_reached
        return None

    def _remember(self, round_: Round, before: LatestRound | None) -> LatestRound:
        reached = sum(pod.problem is None for pod in round_.pods)
        now = LatestRound(round_.scraper, round_.sequence, round_.time_ms, reached)
        now.rounds_alone = before.rounds_alone + 1 if before else 1
        self.heard = [*(heard for heard in self.heard if heard is not before), now][-_MAX_SCRAPERS:]
        return now

    def _should_follow(self, twin: LatestRound, round_: Round, silent_ms: int) -> bool:
        ahead_ms = twin.time_ms - self.time_ms
        if twin.pods_reached > self.pods_reached and ahead_ms >= -_jump_ms(round_.interval_ms):
            return True
        if twin.rounds_alone < (HARMLESS_LOST_SCRAPES + 1):
            return False
        # Pods that it states have departed are none that it fails to reach.
        if ahead_ms > 0 and twin.pods_reached + len(round_.departed) >= self.pods_reached:
            return True
        return silent_ms >= _LESSER_TWIN_WAIT_MS

    def _advance(self, round_: Round, before: LatestRound | None, now: LatestRound) -> Dropped | None:
        step_ms = round_.time_ms - self.time_ms
        if before and before.time_ms == self.time_ms:
            jumped = not _follows(round_, before)
        else:
            jumped = not 0 < step_ms <= _jump_ms(round_.interval_ms)
        if jumped:
            # A single wild timestamp is dropped. A new time holds once a second round agrees with it.
            if before is None or not _follows(round_, before):
                return "unconfirmed_time"
            if step_ms == 0:
                return "late"
            self.clock_steps += step_ms < 0
            step_ms = round_.interval_ms
        self.time_ms, self.jumped, self.pods_reached = round_.time_ms, jumped, now.pods_reached
        self.clock_ms += step_ms
        return None


def _follows(round_: Round, before: LatestRound) -> bool:
    """Whether a scraper's wall clock has moved a little, and as far as its sequence says."""
    step_ms = round_.time_ms - before.time_ms
    counted_ms = (round_.sequence - before.sequence) * round_.interval_ms
    return 0 < step_ms <= _jump_ms(round_.interval_ms) and abs(step_ms - counted_ms) <= round_.interval_ms


def _jump_ms(interval_ms: int) -> int:
    # A shorter step may be a few lost rounds, which must not void the rates.
    return max(MINUTE_MS, _JUMP_ROUNDS * interval_ms)
