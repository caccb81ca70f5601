"""One pod of a group carries much more than another."""

from detectors import readouts
from detectors.analysis.balance import BalanceSettings
from detectors.analysis.balance_report import CHARTS, describe_spread, judge_balance
from detectors.analysis.load import Peer
from detectors.analysis.rollouts import cohorts
from detectors.analysis.statuses import failing_unlike_peers
from detectors.analysis.waiting import dispersion
from detectors.readouts import Look, Readout
from detectors.rule import Condition, Context, Rule, Yield
from detectors.verdicts import FINE, GROUP, Advice, Bad, Verdict, Verdicts
from detectors.window.group import Window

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
            "If it is, make clients reconnect: long-lived connections stay with the older pods.",
        ),
    ),
    "long_contexts": Advice(
        ("Routing counts requests, and one pod has been given the long ones.",),
        ("Route by cache use as well as by request count, or send long contexts to a pool of their own.",),
    ),
    "long_answers": Advice(
        ("Its answers do not end when they should, or the clients that it serves ask for longer ones.",),
        ("Read a few of its answers, and restart it if they are junk.",),
    ),
    "slow_replica": Advice(
        ("The pod takes longer over the same traffic: a throttled or faulty card, a busy node, other flags.",),
        (
            "Compare its clocks, temperature, node and flags with its peers', and move it if they differ.",
            "Route by load, so that a slow pod is sent less.",
        ),
    ),
    "unknown": Advice(
        ("The pods differ in load, and their throughput does not say why.",),
        ("Check the routing policy, each pod's readiness and registration, and that their flags match.",),
    ),
}


def assess(window: Window, settings: BalanceSettings, context: Context) -> Verdicts:
    if len(window.pods) < 2:
        # Its peers have departed, and a lone replica has nothing to be out of balance with.
        return {GROUP: FINE} if window.answering_pods() else {}
    pods = window.answering_pods()
    # A lone long prefill runs one request and yields nothing, which is no lack of traffic.
    flat = {pod.name for pod in pods for engine in pod.engines.values() if engine.flat_readings > 1}
    left_out, of_group = flat | failing_unlike_peers(pods), dispersion(pods)
    peers = {
        pod.name: Peer(pod.subject, pod.series, len(pod.engines), pod.disturbed_at_ms, pod.is_unready, of_group)
        for pod in pods
        if pod.name not in left_out and not (pod.terminating or pod.is_warming_up)
    }
    announced = context.open_now.get(GROUP)
    verdict = _of_revisions(window, peers, settings, announced)
    if isinstance(verdict, Bad) and GROUP not in context.open_now and _is_batch_jobs_doing(window, verdict):
        return {}
    return {GROUP: verdict} if verdict else {}


def _of_revisions(
    window: Window, peers: dict[str, Peer], settings: BalanceSettings, announced: Bad | None
) -> Verdict | None:
    """A router shares traffic out between revisions as it is told to, so each is judged by itself."""
    alike = [{pod.name for pod in cohort} for cohort in cohorts(window, window.answering_pods())]
    # Nobody means a pod to be unready, whatever its revision.
    unready = {name for name, peer in peers.items() if peer.is_unready}
    culprit = announced.culprit.pod if announced and announced.culprit else None
    verdicts: list[Verdict | None] = []
    for names in sorted(alike, key=lambda names: culprit not in names):
        of_cohort = [peers[name] for name in (names | unready) & peers.keys()]
        if len(alike) > 1 and len(names | unready) == 1:
            verdicts.append(FINE if of_cohort else None)
            continue
        own = None if verdicts else announced
        verdicts.append(judge_balance(of_cohort, window.now_ms, settings, own, lambda s: str(s.pod), _ADVICE))
    is_culprit_missing = announced is not None and culprit not in peers
    return next((each for each in verdicts if isinstance(each, Bad)), None if is_culprit_missing else verdicts[0])


def _is_batch_jobs_doing(window: Window, verdict: Bad) -> bool:
    """Its requests pile up here and there by chance, and its last long answers end unevenly."""
    return window.ends_batch_job or (window.runs_batch_job and verdict.cause in ("unknown", "long_answers"))


def _figures(look: Look, settings: BalanceSettings) -> str:
    return describe_spread({pod.name: pod.series.running[-1] for pod in look.working}, settings)


RULE = Rule(
    "replica_imbalance",
    title="Uneven load across pods",
    noun="imbalance",
    defaults=BalanceSettings(),
    assess=assess,
    readout=Readout(_figures, (readouts.peers, readouts.periods(1))),
    charts=CHARTS,
    fire_after_ms=10_000,
    resolve_after_ms=25_000,
    shows=(Condition.UNEVEN_LOAD, Condition.LONG_ANSWERS, Condition.SERVES_LESS, Condition.DELAYS),
    shown_only_by={Condition.LONG_ANSWERS: "long_answers"},
    starves_affected=("starved_replica", "uneven_routing", "unknown"),
    yields=(
        Yield((Condition.WRONG_ANSWERS,), "supersede"),
        Yield((Condition.DRAFTS_REJECTED,), "supersede", ("slow_replica",)),
    ),
)
