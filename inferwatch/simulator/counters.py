"""What an engine has counted since it started."""

from bisect import bisect_left
from dataclasses import dataclass, field

from inferwatch.simulator.request import Request

LATENCY_BOUNDS = (
    *(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75),
    *(1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 640.0),
)
EMPTY_ANSWER_TOKENS = 2


@dataclass(slots=True)
class Durations:
    count: int = 0
    total_seconds: float = 0.0

    def observe(self, seconds: float, times: int = 1) -> None:
        self.count += times
        self.total_seconds += seconds * times


@dataclass(slots=True)
class Latencies:
    """A histogram of durations."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    total_seconds: float = 0.0

    def observe(self, seconds: float, times: int = 1) -> None:
        self.counts[bisect_left(LATENCY_BOUNDS, seconds)] += times
        self.total_seconds += seconds * times


@dataclass(slots=True)
class Counters:
    steps: int = 0
    prompt_tokens: int = 0
    # With speculation a step yields a fraction of a token on average.
    generation_tokens: float = 0.0
    draft_tokens: int = 0
    accepted_tokens: float = 0.0
    preemptions: int = 0
    prefix_hits: int = 0
    transfers_failed: int = 0
    endings: dict[str, int] = field(default_factory=lambda: {"stop": 0, "length": 0, "error": 0})
    empty_answers: int = 0
    corrupted: int = 0
    # Connections that ended with a 2xx, whether or not their client still listened.
    closed: int = 0
    rejected: int = 0
    queue_time: Latencies = field(default_factory=Latencies)
    first_token_time: Latencies = field(default_factory=Latencies)
    token_gap: Latencies = field(default_factory=Latencies)
    prefill_time: Durations = field(default_factory=Durations)
    decode_time: Durations = field(default_factory=Durations)
    request_time: Latencies = field(default_factory=Latencies)
    transfer_time: Durations = field(default_factory=Durations)

    def count_finished(self, request: Request, now: float) -> None:
        assert request.admitted_at is not None
        self.endings[request.ending] += 1
        self.empty_answers += request.output_tokens <= EMPTY_ANSWER_TOKENS
        self.corrupted += request.is_corrupted
        self.queue_time.observe(request.admitted_at - request.queued_at)
        self.prefill_time.observe(request.first_token_at - request.admitted_at)
        self.decode_time.observe(now - request.first_token_at)
        self.request_time.observe(now - request.arrived_at)
