"""One pod is far from its peers, by more than its load explains."""

from collections.abc import Callable
from functools import cached_property
from statistics import median, median_low
from typing import NamedTuple

from detectors import panels, phrases, readouts
from detectors.analysis import api_server
from detectors.analysis.rollouts import cohorts, pair_in, starting_pods
from detectors.baselines.step_time import StepCost
from detectors.panels import Charts
from detectors.readouts import Look, Readout, Standing
from detectors.rule import Condition, Context, LearnedSettings, Rule, Yield
from detectors.verdicts import FINE, SUPERSEDED, Advice, Bad, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.histograms import quantile, summed
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, PERIODS_WITH_BUCKETS, Period, combined
from detectors.window.pod import PodHistory

_GAP_FACTOR = 1.5  # Like cards differ by a tenth, and the allowance for load errs by as much again.
_MIN_GAPS = 200  # A few long requests give fewer.
_PREFILL_FACTOR = 2.0  # Each pod's mix of prompts moves its mean by half.
_MIN_PREFILL_EXCESS_SECONDS = 0.05  # Less is lost in one step.
_PREFILL_OVER_QUEUE = 2  # Otherwise what is left after the queue is mostly the error of its estimate.
_MIN_QUEUE_SECONDS, _QUEUE_FACTOR = 5.0, 10  # Near its limit any pod queues for seconds by chance.
_LIKE_TRAFFIC = 1.1  # A pod that is sent more than this queues for that reason.
_LIKE_BATCH = 0.8  # A pod that runs this share of its peers' requests has no lower cap.
_MIN_HIT_RATE_GAP, _MIN_HIT_RATE_SHARE = 0.2, 0.5  # Affinity routing gives each pod tenants of its own.
_HIT_RATE_DEVIATIONS, _MOST_CHANCE_SHARE = 5, 0.9  # However few the requests, no hits at all are no chance.
_COLD_CACHE_MS = 600_000  # A new pod has yet to see the prefixes.
_MIN_POD_REQUESTS = 2 * MIN_REQUESTS  # Two means are compared, and both are noisy.
# Of the margin, in every period, so that no burst decides. Prompts come in runs, so prefill needs more.
_EACH_PERIOD_SHARE, _EACH_PREFILL_SHARE = 0.6, 0.7
_PEERS_FITTED = 8  # For the step cost. More would add cost and no knowledge.

_HARDWARE = (
    "Compare its card's clocks, temperature and errors, its node and its flags with its peers'; move it if they differ."
)
_ADVICE = {
    "token_gap": Advice(
        ("Its card is throttled or faulty, its node is busy, or it runs with other flags.",), (_HARDWARE,)
    ),
    "first_token": Advice(
        ("Its prefill is slow: a throttled card, or an API server that is short of CPU.",), (_HARDWARE,)
    ),
    "queue_time": Advice(
        ("It admits less than its peers: a lower cap or a smaller cache.",),
        ("Compare its --max-num-seqs and its number of cache blocks with its peers'.",),
    ),
    "prefix_hit_rate": Advice(
        ("Affinity routing fails for this pod, or its prefix cache is off or too small.",),
        ("Check that the router gets this pod's cache events, and that prefix caching is on.",),
    ),
}


class _Pod(NamedTuple):
    history: PodHistory
    periods: list[Period]
    whole: Period


class _Gap(NamedTuple):
    cause: str
    words: str
    own: float
    peers: float


def assess(window: Window, settings: LearnedSettings, context: Context) -> Verdicts:
    pods = [
        _Pod(pod, periods, combined(periods))
        for pod in sorted(window.answering_pods(), key=lambda pod: pod.name)
        if (periods := pod.periods.last(JUDGED_PERIODS, window.now_ms)) and periods[-1].gap
    ]
    if len(pods) < 2:
        return {pod.history.subject: FINE for pod in pods if len(window.pods) == 1}
    verdicts: Verdicts = {}
    of_all, starting = _Typical(pods), starting_pods(window, JUDGED_PERIODS)
    by_name = {pod.history.name: pod for pod in pods if pod.history.name not in starting}
    # Where another revision is slower, the revision is to blame and not the pod's node.
    for cohort in cohorts(window, window.answering_pods()):
        alike = [by_name[name] for name in sorted(pod.name for pod in cohort) if name in by_name]
        usual = of_all if len(alike) == len(pods) else _Typical(alike) if len(alike) > 1 else None
        others = len(alike) - 1
        if len(cohort) == 1 and pair_in(window) is None:  # Nothing else would compare it.
            usual, others = of_all, len(pods) - 1
        for pod in alike:
            subject = pod.history.subject
            is_open = subject in context.open_now
            share = settings.margin_share(is_open)
            gap, peers = usual and _unlike(window, pod, usual, share, is_open), others
            if not gap and (gap := _long_queue(window, pod, of_all, share)):
                peers = len(pods) - 1
            if gap and gap.cause == "first_token" and api_server.is_behind(pod.history, share):
                verdicts[subject] = SUPERSEDED  # The time is lost before the engine, for a reason that is known.
            elif gap:
                verdicts[subject] = _describe(window, pod, gap, peers)
            elif usual or not is_open or context.open_now[subject].cause == "queue_time":
                verdicts[subject] = FINE
    return verdicts


def _unlike(window: Window, pod: _Pod, usual: "_Typical", share: float, is_open: bool) -> _Gap | None:
    gap = _slow_steps(pod, usual, share) or _poor_hit_rate(window, pod, usual, share)
    # A job's first requests queue between scrapes, and until they end that time passes for prefill.
    if is_open or not window.starts_batch_job:
        gap = gap or _slow_prefill(pod, usual, share)
    return gap


class _Typical:
    """The median pod. Of two it is the better one, so that an outlier is never its own standard."""

    def __init__(self, pods: list[_Pod]) -> None:
        def low(measure: Callable[[Period], float | None]) -> float:
            return median_low([value for pod in pods if (value := measure(pod.whole)) is not None] or [0.0])

        self._pods = pods
        self.gap, self.queue = low(lambda p: p.gap), low(lambda p: p.queue_seconds)
        # With its queue time left in: taking off an estimate could leave a standard that no pod meets.
        self.prefill = low(lambda p: p.first_token)
        self.hit_rate = -low(lambda p: None if p.hit_rate is None else -p.hit_rate)
        self.prompt_tokens = median(_prompt_tokens(pod.whole) for pod in pods)
        self.running = median(pod.whole.running_seconds / pod.whole.engine_seconds for pod in pods)
        self.requests = median(pod.whole.requests / pod.whole.engine_seconds for pod in pods)

    @cached_property
    def step_cost(self) -> StepCost:
        cost, ordinary = StepCost(), [pod for pod in self._pods if (pod.whole.gap or 0) < _GAP_FACTOR**0.5 * self.gap]
        for pod in ordinary[:: len(ordinary) // _PEERS_FITTED + 1]:
            for period in pod.history.periods.kept:
                if period.gap and period.is_calm:
                    cost.learn(period.tokens_per_step, period.gap, memory=_PEERS_FITTED * KEPT_PERIODS)
        return cost


def _prompt_tokens(period: Period) -> float:
    return period.computed_prompt_tokens / max(period.requests, 1)


def _slow_steps(pod: _Pod, usual: _Typical, share: float) -> _Gap | None:
    factor, whole = _GAP_FACTOR**share, pod.whole
    if not whole.gap or whole.gap < factor * usual.gap or whole.work["token_gap_seconds_count"] < _MIN_GAPS:
        return None
    cost = usual.step_cost

    def is_slow(period: Period, by: float) -> bool:
        return (period.gap or 0) >= by * cost.expected_gap(period.tokens_per_step)

    if not is_slow(whole, factor) or not all(is_slow(period, factor**_EACH_PERIOD_SHARE) for period in pod.periods):
        return None
    return _Gap(
        "token_gap",
        f"takes {phrases.latency(whole.gap)} between tokens against {phrases.latency(usual.gap)}",
        whole.gap,
        usual.gap,
    )


def _slow_prefill(pod: _Pod, usual: _Typical, share: float) -> _Gap | None:
    def is_slow(period: Period, by: float) -> bool:
        # Longer prompts and fuller steps both explain a later first token.
        excuse = max(1, _prompt_tokens(period) / max(usual.prompt_tokens, 1)) * max(1, (period.gap or 0) / usual.gap)
        seconds = period.prefill_seconds or 0
        return (
            seconds >= by * excuse * usual.prefill + _MIN_PREFILL_EXCESS_SECONDS
            and seconds > _PREFILL_OVER_QUEUE * period.queue_seconds
        )

    factor, own = _PREFILL_FACTOR**share, pod.whole.prefill_seconds
    if not own or not usual.prefill or pod.whole.requests < _MIN_POD_REQUESTS or not is_slow(pod.whole, factor):
        return None
    if not all(is_slow(period, factor**_EACH_PREFILL_SHARE) for period in pod.periods):
        return None
    return _Gap(
        "first_token",
        f"takes {phrases.latency(own)} to the first token against {phrases.latency(usual.prefill)}",
        own,
        usual.prefill,
    )


def _long_queue(window: Window, pod: _Pod, usual: _Typical, share: float) -> _Gap | None:
    own, history = pod.whole.queue_seconds, pod.history
    limit = share * max(_MIN_QUEUE_SECONDS, _QUEUE_FACTOR * usual.queue)
    if own < limit:
        return None
    # Under a batch job all run at their cap, and the queue settles anywhere.
    if window.runs_batch_job and pod.whole.running_seconds / pod.whole.engine_seconds >= _LIKE_BATCH * usual.running:
        return None
    # Near its limit any pod queues for a minute by chance, so this takes the longer span.
    periods = history.periods.last(KEPT_PERIODS, window.now_ms)
    if not periods or not all(period.queue_seconds >= limit and period.fewest_waiting for period in periods):
        return None
    if sum(p.requests for p in periods) / sum(p.engine_seconds for p in periods) > _LIKE_TRAFFIC * usual.requests / min(
        share, 1
    ):
        return None
    return _Gap(
        "queue_time",
        f"queues requests for {phrases.latency(own)} against {phrases.latency(usual.queue)}",
        own,
        usual.queue,
    )


def _poor_hit_rate(window: Window, pod: _Pod, usual: _Typical, share: float) -> _Gap | None:
    own, disturbed_at_ms = pod.whole.hit_rate, pod.history.disturbed_at_ms
    if own is None or pod.whole.requests < _MIN_POD_REQUESTS:
        return None
    if disturbed_at_ms is not None and window.now_ms - disturbed_at_ms < _COLD_CACHE_MS:
        return None
    # A hit is all or nothing for most of a prompt, so few requests make a rough rate.
    chance = _HIT_RATE_DEVIATIONS * (usual.hit_rate * (1 - usual.hit_rate) * 2 / pod.whole.requests) ** 0.5
    margin = share * max(
        _MIN_HIT_RATE_GAP, _MIN_HIT_RATE_SHARE * usual.hit_rate, min(chance, _MOST_CHANCE_SHARE * usual.hit_rate)
    )
    rates = [period.hit_rate for period in pod.periods]
    if own > usual.hit_rate - margin or not all(
        r is not None and r <= usual.hit_rate - _EACH_PERIOD_SHARE * margin for r in rates
    ):
        return None
    return _Gap(
        "prefix_hit_rate",
        f"hits its prefix cache for {own:.0%} of prompt tokens against {usual.hit_rate:.0%}",
        own,
        usual.hit_rate,
    )


def _describe(window: Window, pod: _Pod, gap: _Gap, peers: int) -> Bad:
    unit = "" if gap.cause == "prefix_hit_rate" else "_seconds"
    p90 = quantile(
        0.9, summed(period.histograms.get("first_token_seconds") for period in pod.periods[-PERIODS_WITH_BUCKETS:])
    )
    return Bad(
        gap.cause,
        f"{pod.history.name} {gap.words} on its {'peer' if peers == 1 else f'{peers} peers'}, "
        f"and its load does not explain that",
        evidence(
            **{f"{gap.cause}{unit}": gap.own, f"peers_{gap.cause}{unit}": gap.peers},
            first_token_p90_seconds=p90,
            peers=peers,
        ),
        _ADVICE[gap.cause],
        window.now_ms - round(pod.whole.seconds * 1000),
        confidence="high" if peers > 1 else "medium",
    )


def _figures(look: Look, settings: LearnedSettings) -> str | Standing:
    gaps = {name: period.gap for name, period in look.lately.items() if period.gap}
    if len(gaps) < 2:
        return Standing("no_data", f"it compares pods, and fewer than two have yielded tokens {look.span}")
    slowest = max(gaps, key=gaps.__getitem__)
    return (
        f"the token gap ranges from {phrases.latency(min(gaps.values()))} to {phrases.latency(gaps[slowest])} "
        f"on {slowest}; no pod is further from its peers than its load explains"
    )


RULE = Rule(
    "replica_outlier",
    title="Pod unlike its peers",
    noun="outlier",
    may_be_its_node=True,
    defaults=LearnedSettings(),
    assess=assess,
    readout=Readout(_figures, (readouts.peers, readouts.series("token_gap_seconds"), readouts.periods(JUDGED_PERIODS))),
    charts=Charts(
        (panels.GAP, panels.RUNNING),
        {
            "first_token": (panels.FIRST_TOKEN, panels.RUNNING),
            "queue_time": (panels.QUEUE_TIME, panels.FINISHED),
            "prefix_hit_rate": (panels.HITS, panels.CACHE),
        },
    ),
    resolve_after_ms=30_000,
    is_periodic=True,
    pauses_learning=True,
    shows=(Condition.UNLIKE_PEERS, Condition.SLOW_STEPS, Condition.SERVES_LESS, Condition.DELAYS),
    shown_only_by={Condition.SLOW_STEPS: "token_gap"},
    yields=(
        Yield((Condition.GROWING_QUEUE, Condition.LONG_QUEUE, Condition.UNEVEN_LOAD), "supersede", ("queue_time",)),
        Yield((Condition.DRAFTS_REJECTED, Condition.CACHE_LEAK), "supersede", ("queue_time",)),
        # Answers without end fill the batch with long contexts, which slows its steps.
        Yield((Condition.WRONG_ANSWERS,), "supersede", ("queue_time", "token_gap", "first_token")),
    ),
)
