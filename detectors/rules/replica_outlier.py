"""One pod is far from its peers, by more than its load explains."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

from detectors import panels, phrases, readouts
from detectors.diagnosis import api_server
from detectors.diagnosis.differences import CONFIG, Difference, differences_of, in_words
from detectors.diagnosis.facts import Facts, Span, judged_spans, longer_span
from detectors.diagnosis.workload import Workload, runs_batch_job
from detectors.panels import Charts
from detectors.planning.rollouts import cohorts, pair_in, starting_pods
from detectors.readouts import Readout
from detectors.rule import Condition, Context, LearnedSettings, Rule, Yield
from detectors.scales import MOST, SLIGHT, START_MS, UNNOTICED_SECONDS
from detectors.stats.departure import Reference, departure, of_peers
from detectors.stats.noise import margin_of_fall, share_error
from detectors.stats.step_time import PODS_FITTED, StepCost
from detectors.verdicts import (
    FINE,
    SHARE_TO_STAY,
    SUPERSEDED,
    Advice,
    Assessment,
    ByCause,
    Comparison,
    Diagnosis,
    RuleState,
    Subject,
    Verdict,
    evidence,
)
from detectors.window.histograms import quantile
from detectors.window.periods import JUDGED_PERIODS, KEPT_PERIODS, MIN_REQUESTS, SHORT_PERIODS, Period
from detectors.window.pod import PodHistory
from detectors.window.setting_values import CAP, PRESENT

_GAP_FACTOR = 1.5  # Equal GPUs differ by a tenth, and the allowance for load errs by as much again.
_MIN_GAPS = 200  # A few long requests give fewer.
_PREFILL_FACTOR = 2.0  # Each pod's mix of prompts moves its mean by half.
_MIN_QUEUE_SECONDS, _QUEUE_FACTOR = 5.0, 10  # Near its limit, any pod queues for seconds by chance.
_MIN_HIT_RATE_GAP, _MIN_HIT_RATE_SHARE = 0.2, 0.5  # Affinity routing gives each pod tenants of its own.

_HARDWARE = (
    "Compare the pod's GPU clocks, temperature and errors, its node and its flags with those of its peers. Move the "
    "pod if they differ."
)
_ADVICE = {
    "token_gap": Advice(
        ("The pod's GPU is throttled or faulty, its node is busy, or it runs with different flags.",), (_HARDWARE,)
    ),
    "first_token": Advice(
        ("The pod's prefill is slow, because its GPU is throttled or its API server is short of CPU.",), (_HARDWARE,)
    ),
    "queue_time": Advice(
        ("The pod runs fewer requests at once than its peers, because it has a lower cap or a smaller cache.",),
        ("Compare the pod's --max-num-seqs and its number of cache blocks with those of its peers.",),
    ),
    "prefix_hit_rate": Advice(
        ("Affinity routing fails for this pod, or its prefix cache is off or too small.",),
        ("Check that the router gets this pod's cache events, and that prefix caching is on.",),
    ),
}
_CONFIG_ADVICE = Advice(
    ("The pod was started with different settings from its peers.",),
    ("Restart the pod with its peers' settings, unless the difference is intended and worth this cost.",),
)
# The settings that explain each symptom, if they are lower than the peers', or turned off.
_CACHE_SIZES = ("kv_cache_size_tokens", "num_gpu_blocks")
_EXPLAINED_BY_LESS = {
    "prefix_hit_rate": ("enable_prefix_caching", *_CACHE_SIZES),
    "queue_time": (CAP, *_CACHE_SIZES),
    "token_gap": ("tensor_parallel_size",),
    "first_token": ("enable_prefix_caching", "max_num_batched_tokens", "tensor_parallel_size"),
}
_UNEXPLAINED = ", and load does not explain the difference"


class _Peers:
    """The median pod among some that should be alike."""

    def __init__(self, spans: Mapping[PodHistory, Span]) -> None:
        self._spans, self._known, self.count = spans, dict[object, float](), len(spans) - 1

    def of(self, measure: Callable[[Period], float | None], is_high_good: bool = False) -> float:
        if measure not in self._known:
            values = [value for span in self._spans.values() if (value := measure(span.whole)) is not None]
            self._known[measure] = of_peers(values or [0.0], is_high_good)
        return self._known[measure]

    @cached_property
    def step_cost(self) -> StepCost:
        most_gap, cost = _GAP_FACTOR**0.5 * self.of(_token_gap), StepCost()
        ordinary = [pod for pod, span in self._spans.items() if (span.whole.token_gap or 0) < most_gap]
        periods = [period for pod in ordinary[:: len(ordinary) // PODS_FITTED + 1] for period in pod.periods.kept]
        points = [(each.tokens_per_step, gap) for each in periods if each.is_calm and (gap := each.token_gap)]
        cost.learn(points, PODS_FITTED * KEPT_PERIODS)
        return cost


_token_gap, _first_token, _hit_rate, _queue_seconds = map(
    attrgetter, ("token_gap", "first_token", "hit_rate", "queue_seconds")
)


def _prompt_tokens(period: Period) -> float:
    return period["prompt_tokens"] / max(period.requests, 1)


def _computed_tokens(period: Period) -> float:
    return period.computed_prompt_tokens / max(period.requests, 1)


def _running(period: Period) -> float:
    return period["running"] / period.engine_seconds


def _requests(period: Period) -> float:
    return period.requests / period.engine_seconds


def assess(facts: Facts, settings: LearnedSettings, context: Context) -> Assessment:
    window = facts.window
    spans = {pod: span for pod, span in judged_spans(facts).items() if span.periods[-1]["token_gap_seconds_sum"]}
    if len(spans) < 2:
        return {pod.subject: FINE for pod in spans if len(window.pods) == 1}
    verdicts, of_all, starting = dict[Subject, ByCause](), _Peers(spans), starting_pods(window, JUDGED_PERIODS)
    # Where another revision is slower, the revision is to blame and not the pod's node.
    for cohort in cohorts(facts):
        alike = {pod: spans[pod] for pod in cohort if pod in spans and pod.name not in starting}
        # A lone pod is compared with all if no rollout would compare it.
        is_of_all = len(alike) == len(spans) or (len(cohort) == 1 and pair_in(window) is None)
        peers = of_all if is_of_all else _Peers(alike)
        for pod, span in alike.items():
            checks = [(each, peers) for each in _OF_REVISION if peers.count] + [(_long_queue, of_all)]
            verdicts[pod.subject] = {
                _CAUSES[check]: check(facts, pod, span, usual, settings.sensitivity) for check, usual in checks
            }
        _blame_settings(alike, verdicts)
    return verdicts


def _blame_settings(pods: Collection[PodHistory], verdicts: dict[Subject, ByCause]) -> None:
    for symptom in _CAUSES.values():
        bad = {pod: said for pod in pods if isinstance(said := verdicts[pod.subject].get(symptom), Diagnosis)}
        for pod, said in bad.items():
            found = differences_of(pod, [peer for peer in pods if peer not in bad]) if pod.settings else []
            if causes := [each for each in found if _explains(each, symptom)]:
                words = in_words(pod, [*causes, *(each for each in found if each not in causes)])
                summary = f"{said.summary.removesuffix(_UNEXPLAINED)}, and a setting explains the difference: {words}"
                verdicts[pod.subject][symptom] = replace(said, summary=summary, advice=_CONFIG_ADVICE, variant=CONFIG)


def _explains(setting: Difference, symptom: str) -> bool:
    """Whether a differing setting explains the symptom. A setting with which a peer serves well explains nothing."""
    is_less = setting.key in _EXPLAINED_BY_LESS[symptom] and (setting.is_lower or setting.turns_off)
    runs_without_graphs = symptom == "token_gap" and (setting.name, setting.own) == ("--enforce-eager", PRESENT)
    return setting.is_unanimous and (is_less or runs_without_graphs)


def _slow_steps(facts: Facts, pod: PodHistory, span: Span, peers: _Peers, sensitivity: float) -> Verdict:
    own, usual = span.whole.token_gap or 0.0, peers.of(_token_gap)
    if own <= usual or (excess := sensitivity * math.log(own / usual, _GAP_FACTOR)) < SHARE_TO_STAY:
        return FINE

    def beyond_its_load(period: Period) -> float:
        gap, expected = period.token_gap, peers.step_cost.expected_gap(period.tokens_per_step)
        return math.log(gap / expected, _GAP_FACTOR) if gap and expected > 0 else 0.0

    excess = min(excess, departure(span, beyond_its_load, sensitivity))
    words = f"has an inter-token latency of {phrases.latency(own)}, compared with {phrases.latency(usual)}"
    has_enough = span.whole["token_gap_seconds_count"] >= _MIN_GAPS
    return _describe(pod, span, "token_gap", words, Comparison(own, usual), peers, excess if has_enough else 0)


def _poor_hit_rate(facts: Facts, pod: PodHistory, span: Span, peers: _Peers, sensitivity: float) -> Verdict:
    usual = Reference(peers.of(_hit_rate, is_high_good=True))
    if usual.value * sensitivity < SHARE_TO_STAY * _MIN_HIT_RATE_GAP or (own := span.whole.hit_rate) is None:
        return FINE
    if own >= usual.value or _is_cold(facts, pod, span) or not _has_enough_requests(span):
        return FINE
    # A hit is all or nothing for most of a prompt, so few requests make a rough rate. Two such rates are compared.
    least = max(_MIN_HIT_RATE_GAP, _MIN_HIT_RATE_SHARE * usual.value)
    margin = margin_of_fall(usual.value, least, share_error(usual.value, span.whole.requests / 2))
    excess = departure(span, lambda p: 0 if p.hit_rate is None else usual.fall(p.hit_rate, margin), sensitivity)
    words = f"has a prefix cache hit rate of {own:.0%}, compared with {usual.value:.0%}"
    # A pod that reports the setting has it named with its other differences.
    if not span.whole["prefix_queries"] and "enable_prefix_caching" not in (pod.settings or ()):
        words = f"has prefix caching off, and so {words}"
    return _describe(pod, span, "prefix_hit_rate", words, Comparison(own, usual.value), peers, excess)


def _is_cold(facts: Facts, pod: PodHistory, span: Span) -> bool:
    """Whether the pod is new and has yet to see the prefixes. One that does not look them up never will."""
    is_new = pod.disturbed_at_ms is not None and facts.window.now_ms - pod.disturbed_at_ms < START_MS
    return is_new and bool(span.whole["prefix_queries"])


def _slow_prefill(facts: Facts, pod: PodHistory, span: Span, peers: _Peers, sensitivity: float) -> Verdict:
    # The peers' queue time is left in, since taking off an estimate could leave a reference that no pod meets.
    usual = peers.of(_first_token)
    if (span.whole.first_token or 0) <= usual + UNNOTICED_SECONDS or not _has_enough_requests(span):
        return FINE
    # A pod's own misses excuse it only while its cache is cold.
    length = _computed_tokens if _is_cold(facts, pod, span) else _prompt_tokens

    def beyond_its_prompts(period: Period) -> float:
        seconds = (period.prefill_seconds or 0) - UNNOTICED_SECONDS
        # With a longer queue, what is left after it is mostly the error of its estimate.
        if seconds <= 0 or not usual or (period.prefill_seconds or 0) <= 2 * period.queue_seconds:
            return 0.0
        # Longer prompts and fuller steps both explain a later first token.
        longer = max(1, length(period) / max(peers.of(length, is_high_good=True), 1))
        fuller = max(1, (period.token_gap or 0) / peers.of(_token_gap))
        return math.log(seconds / (longer * fuller * usual), _PREFILL_FACTOR)

    own, excess = span.whole.prefill_seconds or 0.0, departure(span, beyond_its_prompts, sensitivity)
    if excess >= SHARE_TO_STAY and api_server.is_behind(pod):
        return SUPERSEDED  # The time is lost before the engine, for a reason that is known.
    words = f"has a time to first token of {phrases.latency(own)}, compared with {phrases.latency(usual)}"
    return _describe(pod, span, "first_token", words, Comparison(own, usual), peers, excess)


def _long_queue(facts: Facts, pod: PodHistory, span: Span, peers: _Peers, sensitivity: float) -> Verdict:
    if (own := span.whole.queue_seconds) * sensitivity < SHARE_TO_STAY * _MIN_QUEUE_SECONDS:
        return FINE
    # Under a batch job all pods run at their cap, and the queue settles anywhere.
    if runs_batch_job(facts) and _running(span.whole) >= MOST * peers.of(_running):
        return FINE
    # Near its limit any pod queues for a minute by chance, so this takes the longer span.
    if not (longer := longer_span(facts, pod, KEPT_PERIODS)) or not longer.whole.fewest_waiting:
        return FINE
    usual = peers.of(_queue_seconds)
    excess = sensitivity * min(map(_queue_seconds, longer.periods)) / max(_MIN_QUEUE_SECONDS, _QUEUE_FACTOR * usual)
    words = f"queues requests for {phrases.latency(own)}, compared with {phrases.latency(usual)}"
    said = _describe(pod, span, "queue_time", words, Comparison(own, usual), peers, excess)
    is_sent_more = _requests(longer.whole) > (1 + SLIGHT) * peers.of(_requests, is_high_good=True)
    return replace(said, may_open=not is_sent_more) if isinstance(said, Diagnosis) else said


# Misses fill the steps with prompts, so the hit rate comes first.
_OF_REVISION = (_poor_hit_rate, _slow_steps, _slow_prefill)
_CAUSES = {
    _slow_steps: "token_gap",
    _poor_hit_rate: "prefix_hit_rate",
    _slow_prefill: "first_token",
    _long_queue: "queue_time",
}


def _has_enough_requests(span: Span) -> bool:
    """Whether there are enough requests to compare two means, both of which are noisy."""
    return span.whole.requests >= 2 * MIN_REQUESTS


def _describe(
    pod: PodHistory, span: Span, cause: str, words: str, compared: Comparison, peers: _Peers, excess: float
) -> Verdict:
    if excess < SHARE_TO_STAY:
        return FINE
    key = cause if cause == "prefix_hit_rate" else f"{cause}_seconds"
    return Diagnosis(
        cause,
        f"{pod.name} {words} on its {'peer' if peers.count == 1 else f'{peers.count} peers'}{_UNEXPLAINED}",
        evidence(
            **{key: compared.value, f"peers_{key}": compared.reference},
            first_token_p90_seconds=quantile(0.9, pod.periods.observed("first_token_seconds", SHORT_PERIODS)),
            peers=peers.count,
        ),
        _ADVICE[cause],
        pod.seen_at_ms - round(span.whole.seconds * 1000),
        confidence="high" if peers.count > 1 else "medium",
        excess=excess,
    )


def _figures(facts: Facts, settings: LearnedSettings) -> str | RuleState:
    gaps = {name: period.token_gap for name, period in readouts.lately(facts).items() if period.token_gap}
    if len(gaps) < 2:
        return RuleState(
            "no_data", f"this rule compares pods, and fewer than two have generated tokens {readouts.span(facts)}"
        )
    slowest = max(gaps, key=gaps.__getitem__)
    return (
        f"inter-token latency ranges from {phrases.latency(min(gaps.values()))} to {phrases.latency(gaps[slowest])} "
        f"(highest on {slowest}); no pod differs from its peers by more than load explains"
    )


RULE = Rule(
    "replica_outlier",
    title="Pod unlike its peers",
    noun="difference from peers",
    may_be_its_node=True,
    may_be_its_gpu=True,
    slow_gpu_causes=("token_gap", "first_token"),
    defaults=LearnedSettings(),
    assess=assess,
    is_worth_asking=lambda facts: len(facts.window.answering) > 1,
    # A job's first requests queue between scrapes, and until they end that time passes for prefill.
    expected_under={Workload.BATCH_JOB_STARTING: ("first_token",)},
    about_queues=("queue_time",),
    readout=Readout(_figures, (readouts.peers, readouts.series("token_gap_seconds"), readouts.periods(JUDGED_PERIODS))),
    charts=Charts(
        (panels.GAP, panels.RUNNING, *panels.GPU),
        {
            "first_token": (panels.FIRST_TOKEN, panels.RUNNING),
            "queue_time": (panels.QUEUE_TIME, panels.FINISHED),
            "prefix_hit_rate": (panels.HITS, panels.CACHE),
            CONFIG: (panels.GAP, panels.FIRST_TOKEN, panels.QUEUE_TIME, panels.HITS),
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
