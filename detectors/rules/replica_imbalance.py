"""One pod of a group carries much more than another."""

from detectors import readouts
from detectors.diagnosis.balance import may_be_apart
from detectors.diagnosis.engine_state import pods_without_progress, working_pods, yields_nothing
from detectors.diagnosis.facts import Facts
from detectors.diagnosis.failures import failing_unlike_peers
from detectors.diagnosis.load import Peer
from detectors.diagnosis.workload import Workload, dispersion
from detectors.planning.rollouts import cohorts
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Rule, Yield
from detectors.rules._imbalance import CHARTS, BalanceSettings, describe_spread, judge_balance
from detectors.verdicts import FINE, GROUP, UNCHANGED, Advice, Assessment, Diagnosis, RuleState, Verdict

_ADVICE = {
    "uneven_routing": Advice(
        (
            "Session or prefix affinity pins the heavy users to one pod.",
            "Clients reuse connections, so a connection-level balancer never spreads them.",
        ),
        (
            "Check the router's policy and weights, and let load count for more than affinity.",
            "Balance each request, not each connection, or limit how long connections live.",
        ),
    ),
    "starved_replica": Advice(
        ("The empty pod is unready, or has restarted or joined and is not yet registered with the router.",),
        (
            "Look at {starved}, not at the busy pod: check its readiness probe, "
            "and that it is among the router's or the Service's endpoints.",
            "If it is listed there, make clients reconnect: long-lived connections stay with the older pods.",
        ),
    ),
    "long_contexts": Advice(
        ("Routing counts requests, and one pod has been given the requests with long contexts.",),
        ("Route by cache use as well as by request count, or send long contexts to a pool of their own.",),
    ),
    "long_answers": Advice(
        ("The busy pod's answers do not end when they should, or the clients that it serves ask for longer ones.",),
        ("Read a few of the busy pod's answers, and restart it if they are garbage.",),
    ),
    "slow_replica": Advice(
        (
            "The pod takes longer to serve the same traffic. Usual causes are a throttled or faulty GPU, a busy node "
            "or different flags.",
        ),
        (
            "Compare the pod's GPU clocks, temperature, node and flags with those of its peers, and move it if they "
            "differ.",
            "Route by load, so that a slow pod gets fewer requests.",
        ),
    ),
    "unknown": Advice(
        ("The pods differ in load, and their throughput does not say why.",),
        ("Check the routing policy, each pod's readiness and registration, and that their flags match.",),
    ),
}


def assess(facts: Facts, settings: BalanceSettings, context: Context) -> Assessment:
    window, open_as = facts.window, context.open_now.get(GROUP)
    if len(window.pods) < 2:
        # Its peers have departed, and a lone replica has nothing to be out of balance with.
        return {GROUP: FINE} if window.answering else {}
    if not (context.tracked or may_be_apart([pod.series for pod in window.answering], settings)):
        return {}
    # A lone long prefill runs one request and yields nothing, which is no lack of traffic.
    flat = {pod for pod in pods_without_progress(facts) if any(map(yields_nothing, pod.engines.values()))}
    left_out, of_group = flat | failing_unlike_peers(facts), dispersion(facts)
    peers = {
        pod.name: Peer(
            pod.subject, pod.series, len(pod.engines), pod.disturbed_at_ms, pod.is_unready, of_group, pod.cache_tokens
        )
        for pod in window.answering
        if pod not in left_out and not (pod.terminating or (pod.life and pod.is_warming_up))
    }
    return {GROUP: _of_revisions(facts, peers, settings, open_as)}


def _of_revisions(
    facts: Facts, peers: dict[str, Peer], settings: BalanceSettings, open_as: Diagnosis | None
) -> Verdict | None:
    """Judges each revision by itself, because a router splits traffic between revisions as it is told to."""
    alike = [{pod.name for pod in cohort} for cohort in cohorts(facts)]
    culprit = open_as.culprit.pod if open_as and open_as.culprit else None
    verdicts: list[Verdict | None] = []
    for names in sorted(alike, key=lambda names: culprit not in names):
        # Nobody means a pod to be unready, whatever its revision.
        of_cohort = [peer for name, peer in peers.items() if name in names or peer.is_unready]
        if len(alike) > 1 and len(names) == 1 and len(of_cohort) <= 1:
            verdicts.append(FINE if of_cohort else None)
        else:
            own = None if verdicts else open_as
            verdicts.append(judge_balance(of_cohort, facts.window.now_ms, settings, own, lambda s: str(s.pod), _ADVICE))
    is_culprit_missing = open_as is not None and culprit not in peers
    found = (each for each in verdicts if isinstance(each, Diagnosis) or each is UNCHANGED)
    return next(found, None if is_culprit_missing else verdicts[0])


def _figures(facts: Facts, settings: BalanceSettings) -> RuleState:
    return describe_spread({pod.name: pod.series.running[-1] for pod in working_pods(facts)}, settings)


RULE = Rule(
    "replica_imbalance",
    title="Uneven load across pods",
    noun="imbalance",
    defaults=BalanceSettings(),
    assess=assess,
    is_worth_asking=lambda facts: len(facts.window.answering) > 1,
    # A job's requests pile up here and there by chance, and its last long answers end unevenly.
    expected_under={Workload.BATCH_JOB: ("unknown", "long_answers"), Workload.BATCH_JOB_FINISHING: ()},
    readout=Readout(_figures, (readouts.peers, readouts.periods(1))),
    charts=CHARTS,
    fire_after_ms=10_000,
    resolve_after_ms=25_000,
    shows=(Condition.UNEVEN_LOAD, Condition.LONG_ANSWERS, Condition.SERVES_LESS, Condition.DELAYS),
    shown_only_by={Condition.LONG_ANSWERS: "long_answers"},
    slow_gpu_causes=("slow_replica",),
    starves_affected=("starved_replica", "uneven_routing", "unknown"),
    yields=(
        Yield((Condition.WRONG_ANSWERS,), "supersede"),
        Yield((Condition.DRAFTS_REJECTED,), "supersede", ("slow_replica",)),
        # That finding says what limits the pod.
        Yield((Condition.GROWING_QUEUE, Condition.LONG_QUEUE), "supersede", ("unknown",)),
    ),
)
