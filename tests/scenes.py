"""Rounds from a few words: each value of an engine is a number, or a function of the second."""

from collections import Counter
from dataclasses import dataclass, field

from detectors.fleet import Fleet
from detectors.incidents.findings import Finding
from detectors.samples import EngineSample, GroupKey, PodSample, Problem, Round, RouterSample, Scraper
from detectors.settings import Settings
from detectors.signals import Histogram

START_MS = 1_790_000_000_000
CHAT = GroupKey("chat")
SCRAPER = Scraper("scraper-a", "boot-1")
REFUSED = Problem("refused", "connection refused")


def during(start, end, value, otherwise):
    return lambda second: at(value if start <= second < end else otherwise, second)


def ramp(start, end, per_second):
    """Rises from `start`, and is gone at `end`."""
    return during(start, end, lambda second: round((second - start) * per_second), 0)


def cycle(*values):
    return lambda second: values[int(second // 5) % len(values)]


def at(value, second):
    return value(second) if callable(value) else value


@dataclass
class Engine:
    """Each running request yields a token a step, and finishes in 5 s at full pace."""

    running: object = 8
    waiting: object = 0
    cache: object = 0.2
    pace: object = 1
    deferred: object = 0
    prompt_ratio: object = 2
    preemptions_per_second: object = 0
    awake: object = True
    gap_seconds: object = 0.03
    first_token_seconds: object = 0.2
    hit_rate: object = 0.6
    error_share: object = 0
    transfers_failed_per_second: object = 0
    acceptance: object = None
    # Shares of the finished requests.
    cut_off: object = 0
    empty: object = 0
    corrupted: object = 0
    # As a multiple of the usual.
    answer_length: object = 1
    cap: object = None
    # With these the time to the first token has buckets, and this share of the requests takes `slow_seconds`.
    bounds: tuple = ()
    slow_share: object = 0
    slow_seconds: object = 3
    _counters: dict = field(default_factory=dict, init=False)

    def sample(self, name, second, interval, restarted):
        running = at(self.running, second)
        steps = 30 * interval * at(self.pace, second) * bool(running)
        lately = [at(self.running, earlier) for earlier in range(int(second), int(max(-1, second - interval)), -5)]
        gains = {
            "steps": steps,
            "generation_tokens": steps * running,
            "prompt_tokens": steps * running * at(self.prompt_ratio, second),
            "finished": steps * sum(lately) / len(lately) / 150 / at(self.answer_length, second),
            "preemptions": interval * at(self.preemptions_per_second, second),
            "kv_transfers_failed": interval * at(self.transfers_failed_per_second, second),
        }
        gains |= {
            "failed": gains["finished"] * at(self.error_share, second),
            "cut_off": gains["finished"] * at(self.cut_off, second),
            "empty_answers": gains["finished"] * at(self.empty, second),
            "corrupted": gains["finished"] * at(self.corrupted, second),
            "prefix_queries": gains["prompt_tokens"],
            "prefix_hits": gains["prompt_tokens"] * at(self.hit_rate, second),
            "gap_sum": gains["generation_tokens"] * at(self.gap_seconds, second),
            "first_token_sum": gains["finished"] * at(self.first_token_seconds, second),
        }
        if (acceptance := at(self.acceptance, second)) is not None:
            gains |= {"draft_tokens": steps * running, "accepted_draft_tokens": steps * running * acceptance}
        slow = at(self.slow_share, second)
        shares = {at(self.first_token_seconds, second): 1 - slow, at(self.slow_seconds, second): slow}
        for bound in self.bounds:
            gains[bound] = gains["finished"] * sum(share for seconds, share in shares.items() if seconds <= bound)
        self._counters = {k: gain + (0 if restarted else self._counters.get(k, 1e6)) for k, gain in gains.items()}
        counters = dict(self._counters)
        return EngineSample(
            name,
            token_gap_seconds=Histogram(counters.pop("gap_sum"), counters["generation_tokens"]),
            first_token_seconds=Histogram(
                counters.pop("first_token_sum"), counters["finished"], [*self.bounds], [*map(counters.pop, self.bounds)]
            ),
            max_running=at(self.cap, second),
            running=float(running),
            waiting=float(at(self.waiting, second)),
            deferred=float(at(self.deferred, second)),
            kv_usage=at(self.cache, second),
            awake=at(self.awake, second),
            **counters,
        )


@dataclass
class Pod:
    engines: list = field(default_factory=lambda: [Engine()])
    problem: object = None
    present: object = True
    extra_clients: object = 0
    # Left out, it counts the finished requests and those that were given up on.
    http_requests: object = None
    gave_up_per_second: object = 0
    client_errors_per_second: object = 0
    server_errors_per_second: object = 0
    cpu_share: object = 0.05
    restarts_at: tuple = ()
    router_waiting: object = None
    unscraped_ranks: object = None
    terminating: object = False
    dialect: str = "vllm"
    started_at: object = None
    revision: object = None
    gpus: object = None
    _totals: Counter = field(default_factory=Counter, init=False)

    def sample(self, name, second, interval):
        restarted = any(second - interval < moment <= second for moment in self.restarts_at)
        engines = [engine.sample(str(n), second, interval, restarted) for n, engine in enumerate(self.engines)]
        for key in ("gave_up_per_second", "client_errors_per_second", "server_errors_per_second", "cpu_share"):
            self._totals[key] = interval * at(getattr(self, key), second) + (0 if restarted else self._totals[key])
        terminating, gpus = at(self.terminating, second), at(self.gpus, second)
        if problem := at(self.problem, second):
            return PodSample(
                name, problem=problem, terminating=terminating, revision=at(self.revision, second), gpus=gpus
            )
        files = 32 + sum(engine.running + engine.waiting for engine in engines) + at(self.extra_clients, second)
        closed = at(self.http_requests, second)
        if closed is None:
            closed = sum(engine.finished for engine in engines) + self._totals["gave_up_per_second"]
        return PodSample(
            name,
            engines,
            dialect=self.dialect,
            gpus=gpus,
            terminating=terminating,
            revision=at(self.revision, second),
            open_files=files,
            http_requests=float(closed),
            http_client_errors=self._totals["client_errors_per_second"] or None,
            http_server_errors=self._totals["server_errors_per_second"] or None,
            cpu_seconds=self._totals["cpu_share"],
            started_at_seconds=at(self.started_at, second),
            router_waiting=at(self.router_waiting, second),
            unscraped_ranks=at(self.unscraped_ranks, second),
        )


@dataclass
class Router:
    """Listed among the pods, it adds its sample to each round."""

    ready: object = 1
    requests_per_second: object = 10
    error_share: object = 0
    queue_size: object = 0
    saturation: object = 0.4
    rejected_per_second: object = 0
    evicted_per_second: object = 0
    scheduling_seconds: object = 0.001
    _totals: Counter = field(default_factory=Counter, init=False)

    def add_to(self, round_, second):
        interval, totals = round_.interval_ms / 1000, self._totals
        requests = interval * at(self.requests_per_second, second)
        totals.update(
            requests=requests,
            errors=requests * at(self.error_share, second),
            seconds=requests * at(self.scheduling_seconds, second),
            RejectedCapacity=interval * at(self.rejected_per_second, second),
            EvictedTTL=interval * at(self.evicted_per_second, second),
        )
        round_.routers.append(
            RouterSample(
                "router",
                totals["requests"],
                {"ModelServerError": totals["errors"]},
                ready_endpoints=at(self.ready, second),
                queue_size=at(self.queue_size, second),
                saturation=at(self.saturation, second),
                outcomes={name: totals[name] for name in ("RejectedCapacity", "EvictedTTL")},
                scheduling_seconds=Histogram(totals["seconds"], totals["requests"]),
            )
        )


@dataclass
class Cluster:
    sample: object

    def add_to(self, round_, second):
        round_.cluster = at(self.sample, second)


def pod(**values):
    """A pod with one engine."""
    of_pod = {key: values.pop(key) for key in list(values) if key in Pod.__dataclass_fields__}
    return Pod([Engine(**values)], **of_pod)


def rounds_of(parts, seconds=900, interval=5, group=CHAT):
    rounds, pods = [], [each for each in parts if isinstance(each, Pod)]
    for sequence, second in enumerate(range(0, seconds, interval)):
        samples = [each.sample(f"chat-{n}", second, interval) for n, each in enumerate(pods)]
        present = [sample for sample, each in zip(samples, pods, strict=True) if at(each.present, second)]
        rounds.append(Round(group, START_MS + second * 1000, interval * 1000, SCRAPER, sequence, present))
        for each in parts:
            if not isinstance(each, Pod):
                each.add_to(rounds[-1], second)
    return rounds


def judge(rounds, settings=None, fleet=None) -> list[Finding]:
    fleet, findings = fleet or Fleet(settings or Settings()), []
    for round_ in rounds:
        outcome = fleet.on_round(round_)
        assert not outcome.failures
        findings += outcome.findings
    return findings


def play(*pods, rules=None, **options):
    return judge(rounds_of(pods, **options), Settings(rules or {}))


def second_of(finding):
    return (finding.time_ms - START_MS) / 1000


def story(findings):
    """Each event in a few words, such as "engine_stall firing no_progress warning"."""
    return [
        f"{f.rule} {f.resolution}"
        if f.resolution
        else f"{f.rule} {f.status} {f.diagnosis.cause} {f.diagnosis.severity}"
        for f in findings
    ]


def fired(findings):
    return [(f.rule, f.diagnosis.cause) for f in findings if f.status == "firing"]
