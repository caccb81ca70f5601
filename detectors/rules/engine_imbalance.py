"""One data-parallel engine of a pod carries much more than another."""

from dataclasses import replace

from detectors import panels, readouts
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.load import Peer
from detectors.diagnosis.workload import dispersion
from detectors.panels import Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Rule
from detectors.rules._imbalance import CHARTS, BalanceSettings, describe_spread, judge_balance
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Subject, Verdicts
from detectors.window.pod import PodHistory

_ADVICE = {
    "uneven_routing": Advice(
        ("Requests are pinned to a rank, or are routed by load figures that are stale or cover only one engine.",),
        ("Check what picks the data-parallel rank: a header from the router, or the server's own balancer.",),
    ),
    "starved_replica": Advice(
        ("The empty engine is not registered with the balancer, or it hung while idle.",),
        ("Send a request to {starved}. Check its log, and check that the router knows every rank of the pod.",),
    ),
    "long_contexts": Advice(
        ("The balancer counts requests, and one engine has been given the requests with long contexts.",),
        ("Route by each engine's cache use, or send long contexts to a pool of their own.",),
    ),
    "long_answers": Advice(
        ("The busy engine's answers do not end when they should.",),
        ("Read a few answers from the busy rank, and restart the pod if they are garbage.",),
    ),
    "slow_replica": Advice(
        ("The busy engine's GPU is throttled or faulty, or its process is short of CPU.",),
        ("Compare that GPU's clocks, temperature and errors with those of the pod's other GPUs.",),
    ),
    "unknown": Advice(
        ("The engines differ in load, and their throughput does not say why.",),
        ("Check how requests are routed to ranks, and each rank's log.",),
    ),
}


def assess(facts: Facts, settings: BalanceSettings, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {}
    for pod in context.with_tracked(facts, _pods_with_several_engines(facts)):
        subject = pod.subject
        if len(pod.engines) < 2:
            if subject in context.open_now:
                verdicts[subject] = FINE
            continue
        of_pod = dispersion(facts, pod)
        peers = [
            Peer(
                Subject(pod.name, name),
                engine.series,
                1,
                pod.disturbed_at_ms if pod.backlog else engine.disturbed_at_ms,
                dispersion=of_pod,
            )
            for name, engine in sorted(window.working_engines(pod).items())
        ]
        open_as = context.open_now.get(subject)
        verdict = judge_balance(peers, window.now_ms, settings, open_as, lambda s: f"engine {s.engine}", _ADVICE)
        if isinstance(verdict, Diagnosis):
            verdict = replace(verdict, summary=f"In {pod.name}, {verdict.summary}")
        if verdict:
            verdicts[subject] = verdict
    return verdicts


def _pods_with_several_engines(facts: Facts) -> list[PodHistory]:
    return [pod for pod in facts.window.answering if len(pod.engines) > 1]


_OF_MANY_PODS = (
    Panel("Requests running on each pod's busiest engine", measure=Measure("running")),
    Panel("Requests running on each pod's least busy engine", measure=Measure("running", combine=min)),
    panels.WAITING,
    panels.CACHE,
)


def _figures(facts: Facts, settings: BalanceSettings) -> str | RuleState:
    pods = [(pod.name, facts.window.working_engines(pod)) for pod in _pods_with_several_engines(facts)]
    loads = [{f"{pod}/{name}": each.series.running[-1] for name, each in engines.items()} for pod, engines in pods]
    if not (compared := [running for running in loads if len(running) > 1]):
        return RuleState("no_data", "this rule compares the engines of one pod, and no pod has two working engines")
    return describe_spread(max(compared, key=lambda running: max(running.values()) - min(running.values())), settings)


RULE = Rule(
    "engine_imbalance",
    title="Uneven load across engines",
    noun="imbalance between engines",
    defaults=BalanceSettings(),
    assess=assess,
    is_worth_asking=_pods_with_several_engines,
    readout=Readout(_figures, (readouts.engines,)),
    charts=CHARTS._replace(merged=_OF_MANY_PODS),
    fire_after_ms=10_000,
    resolve_after_ms=25_000,
    shows=(Condition.SERVES_LESS, Condition.DELAYS),
)
