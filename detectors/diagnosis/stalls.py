"""An engine that holds requests and makes no progress, and a pod that has hung while it was idle."""

from typing import NamedTuple

from detectors.diagnosis import probes
from detectors.diagnosis.api_server import full_cpu_share
from detectors.diagnosis.engine_state import stopped_ms
from detectors.diagnosis.idle_clients import PileUp
from detectors.scales import MOST
from detectors.verdicts import Diagnosis
from detectors.window.engine import EngineHistory
from detectors.window.pod import PodHistory


class Stall(NamedTuple):
    since_ms: int
    # The time without progress that no prefill and no answered probe explains.
    stuck_ms: float
    # The clients that are connected beyond the requests that the engines show.
    extra_clients: float | None
    # Some releases freeze their gauges after all requests were aborted, which looks like a hang that nobody waits for.
    may_be_stale_gauges: bool


def find_stall(
    pod: PodHistory, engine: EngineHistory, longest_prefill_ms: float, open_as: Diagnosis | None
) -> Stall | None:
    """Describes the stall of an engine that holds requests without progress.

    Returns None if a probe has shown that its gauges are stale.
    """
    assert engine.flat_since_ms is not None
    stuck_ms, extra = stopped_ms(engine, longest_prefill_ms), extra_clients(pod)
    # Busy sibling engines make the count of open files too noisy. Clients that were seen to wait have given up on a
    # hang, and were not aborted before it.
    have_clients_gone = (
        extra is not None
        and -extra >= MOST * engine.in_flight
        and not any(sibling.progressed for sibling in pod.engines.values())
        and not (open_as and open_as.confidence == "high")
    )
    if probing := engine.probing:
        # A scheduler may admit a probe and still pass over the others, and a health route does not ask it at all.
        is_queue_stale = have_clients_gone and probing.result is not None and not probing.result.bypassed_scheduler
        if engine.series.running[-1] or is_queue_stale:
            if engine.has_answered_probe:
                return None
            stuck_ms = min(stuck_ms, engine.seen_at_ms - probing.cleared_until_ms)
    return Stall(engine.flat_since_ms, stuck_ms, extra, have_clients_gone and not engine.has_ignored_probe)


def extra_clients(pod: PodHistory) -> float | None:
    spare, usual = pod.spare_files(slice(-1, None))[0], pod.usual_spare_files
    return None if spare is None or usual is None else spare - usual


class IdleHang(NamedTuple):
    since_ms: int
    clients: PileUp
    # Whether it is the hang that is open already, and whether the signs would be enough to report a new one.
    goes_on: bool
    is_established: bool
    # The API server's use of a core, if that is all it can use. It may then keep requests from a sound engine.
    cpu_share: float | None
    unanswered_probe_seconds: float | None
    # Open files alone do not show harm: a pool of connections raises them too, but nobody gives up.
    is_harmful: bool
    looks_like_pool: bool

    @property
    def is_confirmed(self) -> bool:
        return self.unanswered_probe_seconds is not None


def find_idle_hang(pod: PodHistory, clients: PileUp, open_as: Diagnosis | None) -> IdleHang:
    """Describes the hang of an idle engine, whose waiting clients only the API server shows."""
    cpu_share, engines = full_cpu_share(pod), list(pod.engines.values())
    probed = [] if cpu_share else engines
    ignored_seconds, cleared_until_ms = probes.ignored_seconds(probed), probes.cleared_until_ms(probed)
    alive_at_ms = max(pod.restarted_at_ms or 0, cleared_until_ms, *(each.progressed_at_ms or 0 for each in engines))
    open_since_ms = open_as.since_ms if open_as and alive_at_ms <= open_as.since_ms else None
    is_even = clients.is_regular and not (clients.gave_up or cpu_share) and ignored_seconds is None
    return IdleHang(
        max(clients.since_ms, cleared_until_ms) if open_since_ms is None else open_since_ms,
        clients,
        open_since_ms is not None,
        clients.is_established or (ignored_seconds is not None and clients.is_gathering),
        cpu_share,
        ignored_seconds,
        clients.has_lost_clients or probes.is_ignored_now(probed, pod.seen_at_ms),
        is_even and (open_as is None or open_as.severity == "info"),
    )
