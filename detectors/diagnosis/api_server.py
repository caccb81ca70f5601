"""An API server that cannot keep up, so that clients wait before the engine, where no queue shows them."""

from collections.abc import Sequence

from detectors.stats.models import FadingNormal
from detectors.window.periods import Period
from detectors.window.pod import PodHistory

FULL_CPU = 0.85  # A share of one core, which is all that an API server's event loop can use.
MIN_HELD_CLIENTS = 10
MIN_WAIT_SECONDS = 2.0  # Before the engine. A healthy API server takes milliseconds, or tenths with images.


def cpu_share(period: Period) -> float:
    return period["cpu_seconds"] / period.seconds


def full_cpu_share(pod: PodHistory) -> float | None:
    """Returns the API server's use of a core in the last period, if that is all it can use."""
    share = cpu_share(pod.periods.kept[-1]) if pod.periods.kept else 0.0
    return share if share >= FULL_CPU else None


def spare_files(period: Period) -> float | None:
    """Returns a pod's open files beyond one for each request that its engines report."""
    return period["open_files"] / period.seconds - period.in_flight if "open_files" in period else None


def held_clients(period: Period, usual_spare: FadingNormal) -> float:
    """Returns the clients that are connected and that the engine has yet to see."""
    spare = spare_files(period)
    return 0.0 if spare is None or not usual_spare.samples else max(0.0, spare - usual_spare.mean)


def surely_held_clients(pod: PodHistory, period: Period, usual_spare: FadingNormal) -> float:
    """Returns the clients that the API server holds back, by Little's law if there is no baseline."""
    if not usual_spare.samples:
        counts = [spare for each in pod.periods.kept if (spare := spare_files(each)) is not None]
        usual_spare = FadingNormal(len(counts), min(counts, default=0.0))
    by_waits = min(_seconds_outside(period) / period.seconds, spare_files(period) or 0.0)
    return max(held_clients(period, usual_spare), by_waits)


def starvation(pod: PodHistory, periods: Sequence[Period], usual_spare: FadingNormal) -> float:
    """Returns how far past the threshold the API server was in all these periods.

    It must be out of CPU, hold many clients and keep them waiting. With a large pool of connections a busy server shows
    the first two signs, but serves at once.
    """
    if any(cpu_share(period) < FULL_CPU for period in periods):
        return 0.0
    # Without any first token, an engine that is stalled or starting explains as much.
    if not any(period.first_token for period in periods) and not all(period.is_calm for period in periods):
        return 0.0
    held = (surely_held_clients(pod, each, usual_spare) / max(MIN_HELD_CLIENTS, each.in_flight) for each in periods)
    return min(*held, *map(delay_excess, periods))


def delay_excess(period: Period) -> float:
    """Returns the wait before the engine, as a multiple of the least that counts."""
    if first_tokens := period["first_token_seconds_count"]:
        return _seconds_outside(period) / first_tokens / MIN_WAIT_SECONDS
    return float("inf") if period.counts_requests and not period.requests and period.in_flight < 1 else 0.0


def is_behind(pod: PodHistory) -> bool:
    """Whether the API server is starved now, or is still serving the clients that it held meanwhile."""
    if not (starved := [each for each in pod.periods.kept if cpu_share(each) >= FULL_CPU]):
        return False
    last = pod.periods.kept[-1]
    has_held_many = any(
        _seconds_outside(each) >= MIN_HELD_CLIENTS * each.seconds for each in starved if each is not last
    )
    return starvation(pod, [last], FadingNormal()) >= 1 or (has_held_many and delay_excess(last) >= 1)


def _seconds_outside(period: Period) -> float:
    """Returns what first tokens took beyond all the time that any request spent in the engine."""
    return period["first_token_seconds_sum"] - period["running"] - period["waiting"]
