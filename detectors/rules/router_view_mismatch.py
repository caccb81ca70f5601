"""The router's idea of a pod's queue keeps differing from the pod's own."""

from detectors import panels, phrases, readouts
from detectors.diagnosis.engine_state import working_pods
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Line, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Context, Rule, RuleSettings
from detectors.scales import SEVERAL
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Verdicts, evidence

# The router reads at another moment, and a queue moves by this much meanwhile.
_MIN_DIFFERENCE_SHARE = 0.4
_ADVICE = {
    "engine_zero_only": Advice(
        ("The router reads only the first engine's series, so it takes a busy pod for an idle one.",),
        ("Register each data-parallel rank as an endpoint, or use a router release that reads all engines.",),
    ),
    "stale_view": Advice(
        ("The router cannot fetch this pod's metrics, or reads them from the wrong port or under the wrong name.",),
        ("Check the router's log for this endpoint, and its metrics port, scheme and metric names.",),
    ),
}


def assess(facts: Facts, settings: RuleSettings, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {}
    for pod in window.answering:
        seen = pod.router_waiting
        if seen is None or not window.all_engines_work(pod):
            continue
        queues = [engine.series.waiting[-1] for engine in pod.engines.values()]
        # The router reads at another moment, and may take the longest queue or their sum.
        if any(_agree(seen, own) for own in (*pod.series.waiting[-2:], sum(queues))):
            verdicts[pod.subject] = FINE
            continue
        cause = "engine_zero_only" if len(queues) > 1 and _agree(seen, queues[0]) else "stale_view"
        summary = (
            f"The router sees {phrases.counted(seen, 'request')} waiting on {pod.name}, but the pod reports "
            f"{max(queues):.0f}"
        )
        summary += "; the router tracks only the first engine" if cause == "engine_zero_only" else ""
        numbers = evidence(router_waiting=seen, waiting=max(queues), first_engine_waiting=queues[0])
        verdicts[pod.subject] = Diagnosis(cause, summary, numbers, _ADVICE[cause], window.now_ms)
    return verdicts


def _agree(seen: float, own: float) -> bool:
    return abs(seen - own) < max(SEVERAL, _MIN_DIFFERENCE_SHARE * max(seen, own))


_VIEWS = Panel(
    panels.WAITING.title,
    lines=(
        Line("as the router sees it", Measure("router_waiting"), "subject"),
        Line("as the pod reports it", Measure("waiting"), "subject"),
    ),
)


def _figures(facts: Facts, settings: RuleSettings) -> str | RuleState:
    if not (seen := [pod for pod in working_pods(facts) if pod.router_waiting is not None]):
        return RuleState("no_data", "the router does not export the queue length that it sees for each pod")
    return f"the router sees the right queue length for {phrases.counted(len(seen), 'pod')}"


RULE = Rule(
    "router_view_mismatch",
    title="Router misreads a queue",
    noun="router's misreading of the queue",
    defaults=RuleSettings(),
    assess=assess,
    is_worth_asking=lambda facts: [pod for pod in facts.window.answering if pod.router_waiting is not None],
    stands_alone=True,
    readout=Readout(_figures, (readouts.router, readouts.engines)),
    charts=Charts((_VIEWS,)),
    fire_after_ms=45_000,
    resolve_after_ms=60_000,
)
