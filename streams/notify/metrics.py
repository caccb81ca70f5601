"""The Prometheus metrics that the notifiers export."""

from collections.abc import Callable, Iterable
from typing import Literal, get_args

from prometheus_client import Counter

from streams.notify.receiver import Receiver
from streams.telemetry import Snapshot, Telemetry

Outcome = Literal["delivered", "retried", "dropped"]


class NotifierMetrics:
    def __init__(self, telemetry: Telemetry, receivers: Iterable[Receiver]) -> None:
        self._notifier_of = {receiver.name: receiver.notifier for receiver in receivers}
        self._pending_seconds = dict.fromkeys(self._notifier_of, 0.0)
        self._notifications = Counter(
            "inferwatch_notifications",
            "Posts to notifiers, by outcome.",
            ["notifier", "outcome"],
            registry=telemetry.registry,
        )
        self._oldest_pending = Snapshot(
            "inferwatch_notifier_oldest_pending_seconds",
            "The age of the oldest finding not yet delivered, or 0.",
            ["notifier"],
            telemetry.registry,
        )
        # Each series starts at 0, because `rate()` would otherwise miss its first increment.
        for name, notifier in self._notifier_of.items():
            self.show_pending(name, 0)
            for outcome in get_args(Outcome):
                self._notifications.labels(notifier, outcome)

    def counter_for(self, receiver: Receiver) -> Callable[[Outcome], None]:
        return lambda outcome: self._notifications.labels(receiver.notifier, outcome).inc()

    def show_pending(self, receiver_name: str, seconds: float) -> None:
        self._pending_seconds[receiver_name] = seconds
        rows: dict[tuple[str, ...], float] = {}
        for name, notifier in self._notifier_of.items():
            rows[notifier,] = max(rows.get((notifier,), 0), self._pending_seconds[name])
        self._oldest_pending.rows = rows
