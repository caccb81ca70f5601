"""How fast an objective's budget is being spent."""

import math
from typing import NamedTuple

from detectors import phrases
from detectors.scales import HOUR_MS
from detectors.stats.noise import is_share_above
from detectors.window.budgets import Budget, Objective, Tally

MIN_REQUESTS_FOR_OBJECTIVE = 20
RECENT_MS = 300_000
_EVENTS = {
    "first_token": "of requests waited over {limit} for their first token",
    "token_gap": "of tokens had an inter-token latency over {limit}",
    "queue": "of requests queued for over {limit}",
    "request": "of requests took over {limit}",
    "errors": "of requests failed",
}


class Spent(NamedTuple):
    """The counts of some span. What is overdue at its end counts as missed."""

    seconds: float
    requests: float
    total: float
    missed: float
    unsure: float
    overdue: float
    # Only the periods that had requests are listed.
    periods: list[Tally]

    @property
    def share(self) -> float:
        return self.missed / self.total if self.total else 0.0

    def is_above(self, share: float, deviations: float) -> bool:
        """Whether the missed share is above `share` beyond noise.

        The sample size is the number of requests, because the tokens of one request are late together.
        """
        return is_share_above(self.share, min(self.requests, self.total), share, deviations)


def spent_in(budget: Budget, now_ms: int, span_ms: int = HOUR_MS) -> Spent:
    tallies = [each for each in budget.tallies if now_ms - each.at_ms < span_ms]
    overdue = tallies[-1].overdue if tallies else 0.0
    requests, total, missed, unsure = (math.fsum([each[column] for each in tallies]) for column in range(1, 5))
    seconds = min(span_ms, now_ms - budget.since_ms) / 1000
    busy = [each for each in tallies if each.total or each.overdue]
    return Spent(seconds, requests + overdue, total + overdue, missed + overdue, unsure, overdue, busy)


def allowed_share(objective: Objective) -> float:
    return 1 - objective.target


def in_words(objective: Objective, spent: Spent) -> str:
    """Describes the misses, as in "12% of requests failed in the last 5 min"."""
    what = _EVENTS[objective.signal].format(limit=f"{objective.under_seconds or 0:g} s")
    return f"{phrases.percent(spent.share)} {what} in the last {phrases.duration(spent.seconds)}"


def bucket_note(budget: Budget) -> str | None:
    if budget.between_seconds is None:
        return None
    (lower, upper), limit = budget.between_seconds, f"the limit of {budget.objective.under_seconds:g} s"
    if upper is None:
        return (
            f"{limit} is above the histogram's last bucket bound, {lower:g} s, so only requests that are still "
            "waiting count as missed"
        )
    return (
        f"{limit} lies between the bucket bounds {lower:g} and {upper:g} s, so only times over {upper:g} s count as "
        "missed"
    )
