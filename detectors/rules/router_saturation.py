"""The router's flow control queues, rejects or evicts requests, or finds the pool saturated."""

from statistics import fmean, median

from detectors import panels, phrases, readouts
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Line, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.scales import NEARLY_ALL, SEVERAL
from detectors.verdicts import GROUP, Advice, Assessment, ByCause, Diagnosis, RuleState, evidence
from detectors.window.backlog import BUSY_QUEUE
from detectors.window.periods import SHORT_PERIODS
from detectors.window.router import has_no_endpoint, shed

_SCALE_OUT = "Add replicas. With flow control the queue sits in the router, so the pods can look calm."
_ADVICE = {
    "rejecting": Advice(
        ("The flow control queue is at its limit, or the pool has no endpoints.",),
        (_SCALE_OUT, "Check the priority bands' limits."),
    ),
    "evicting": Advice(("Requests wait in the router for longer than their time to live.",), (_SCALE_OUT,)),
    "queueing": Advice(("More requests arrive than the router will dispatch to the pool.",), (_SCALE_OUT,)),
    "saturated": Advice(
        ("The pool is at the router's limit.", "The router cannot read the pods' metrics, and so counts them as full."),
        (_SCALE_OUT, "If the pods are idle, check llm_d_epp_flow_control_stale_endpoints."),
    ),
}


def assess(facts: Facts, settings: RuleSettings, context: Context) -> Assessment:
    window = facts.window
    periods = window.router.periods[-SHORT_PERIODS:]
    if len(periods) < SHORT_PERIODS or not all(p.queue_sizes or p.saturations or p.outcomes for p in periods):
        return {}
    # An empty pool sheds everything, and endpoints_unready says why.
    if has_no_endpoint(window.router.latest):
        return {}
    rejected, evicted = ([shed(period.outcomes, kind) for period in periods] for kind in ("Rejected", "Evicted"))
    queues = [size for period in periods for size in period.queue_sizes]
    saturations = [value for period in periods for value in period.saturations]
    seconds = SHORT_PERIODS * window.period_ms // 1000
    # For each cause, the periods that show it, and the words for it.
    signs = {
        "rejecting": (
            [count > 0 and sum(rejected) >= SEVERAL for count in rejected],
            f"rejected {sum(rejected):.0f} requests in {seconds} s",
        ),
        "evicting": (
            [count > 0 and sum(evicted) >= SEVERAL for count in evicted],
            f"evicted {sum(evicted):.0f} waiting requests in {seconds} s",
        ),
        "queueing": (
            [median(period.queue_sizes or [0]) >= BUSY_QUEUE for period in periods],
            f"holds about {fmean(queues or [0]):.0f} requests in its own queue",
        ),
        "saturated": (
            [median(period.saturations or [0]) >= NEARLY_ALL for period in periods],
            f"reports that the pool is {fmean(saturations or [0]):.0%} saturated",
        ),
    }
    numbers = evidence(
        rejected=sum(rejected),
        evicted=sum(evicted),
        queue_size=fmean(queues) if queues else None,
        saturation=fmean(saturations) if saturations else None,
    )
    # Flow control is there to absorb a burst, so one period keeps an incident open and both are needed to open one.
    since_ms = window.now_ms - seconds * 1000
    said: ByCause = {
        cause: Diagnosis(
            cause, f"The router of {window.group} {words}", numbers, _ADVICE[cause], since_ms, excess=fmean(shown)
        )
        for cause, (shown, words) in signs.items()
    }
    return {GROUP: said}


_SHED = Panel(
    "Requests shed per second",
    lines=tuple(Line(kind, Measure(f"router_{kind}", "rate"), "router") for kind in ("rejected", "evicted")),
)
_QUEUE = panels.of_router("Requests queued in the router", "count", "router", Measure("router_queue"))
_SATURATION = panels.of_router("Saturation of the pool", "share", "router", Measure("router_saturation"))


def _figures(facts: Facts, settings: RuleSettings) -> str | RuleState:
    periods = facts.window.router.periods[-SHORT_PERIODS:]
    if len(periods) < SHORT_PERIODS:
        span = phrases.duration(SHORT_PERIODS * facts.window.period_ms / 1000)
        return RuleState("warming_up", f"this rule needs {span} of the router's metrics")
    if not all(period.queue_sizes or period.saturations or period.outcomes for period in periods):
        return RuleState("no_data", "the router exports no flow control metrics")
    queue, saturation = (max(values, default=0) for values in (periods[-1].queue_sizes, periods[-1].saturations))
    return (
        f"the router recently had at most {phrases.counted(queue, 'request')} queued, and the pool was at most "
        f"{saturation:.0%} saturated"
    )


RULE = Rule(
    "router_saturation",
    title="Router saturated",
    noun="router saturation",
    defaults=RuleSettings(),
    assess=assess,
    is_worth_asking=lambda facts: facts.window.router.periods,
    about_queues=tuple(_ADVICE),
    readout=Readout(_figures, (readouts.router,)),
    charts=Charts(
        (_SHED, _QUEUE, _SATURATION, panels.RUNNING),
        {
            "queueing": (_QUEUE, _SATURATION, _SHED, panels.RUNNING),
            "saturated": (_SATURATION, _QUEUE, _SHED, panels.RUNNING),
        },
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.SERVES_LESS, Condition.FAILURES),
    actions=dict.fromkeys(("rejecting", "evicting", "queueing", "saturated"), "add_replicas"),
)
