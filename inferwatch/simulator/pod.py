"""One pod: an API server in front of its engines."""

import random
from dataclasses import dataclass, field

from inferwatch.simulator.counters import EMPTY_ANSWER_TOKENS
from inferwatch.simulator.engine import Engine
from inferwatch.simulator.request import Request

_FILES_WHEN_IDLE = 32
# As a real API server uses them: for its start, its housekeeping, and streaming a token.
_CPU_SECONDS_TO_START, _IDLE_CORES, _CPU_SECONDS_PER_TOKEN = 15.0, 0.007, 0.00005


@dataclass(slots=True)
class ApiServer:
    """A pod's API server, which prepares one request at a time on one core."""

    seconds_per_request: float = 0.004
    server_error_share: float = 0.0
    client_error_share: float = 0.0
    # Kept alive by a gateway, with no request on them.
    idle_connections: int = 0
    server_errors: int = 0
    client_errors: int = 0
    booked_seconds: float = 0.0
    free_at: float = 0.0

    def refuses(self, request: Request, chance: random.Random) -> bool:
        if request.is_invalid or (self.client_error_share and chance.random() < self.client_error_share):
            self.client_errors += 1
        elif self.server_error_share and chance.random() < self.server_error_share:
            self.server_errors += 1
        else:
            return False
        return True

    def prepare(self, request: Request) -> None:
        self.booked_seconds += self.seconds_per_request
        begins_at = self.free_at if self.free_at > request.arrived_at else request.arrived_at
        request.queued_at = self.free_at = begins_at + self.seconds_per_request


@dataclass(slots=True)
class WrongAnswers:
    """The shares of a pod's answers that go wrong in each way."""

    max_tokens: int
    runaway_share: float = 0.0
    empty_share: float = 0.0
    corrupted_share: float = 0.0

    def spoil(self, request: Request, chance: random.Random) -> None:
        # One draw for all, so that the answers with NaNs are those that run away.
        draw = chance.random()
        request.is_corrupted = draw < self.corrupted_share
        if draw < self.runaway_share:
            request.output_tokens, request.ending = self.max_tokens, "length"
        elif draw < self.empty_share:
            request.output_tokens, request.ending = chance.randint(1, EMPTY_ANSWER_TOKENS), "stop"


@dataclass(eq=False, slots=True)
class SimulatedPod:
    name: str
    engines: list[Engine]
    started_at: float = 0.0
    api: ApiServer = field(default_factory=ApiServer)
    now: float = 0.0
    is_up: bool = True
    is_ready: bool = True
    has_engine_metrics: bool = True
    # Its share of randomly routed traffic. With 0 no router sends it anything.
    weight: float = 1.0
    # The share of its requests that are pinned to its last engine.
    pinned_share: float = 0.0
    kv_transfer_seconds: float = 0.0
    slow_transfer_share: float = 0.0
    slow_transfer_seconds: float = 0.0
    transfer_failure_share: float = 0.0
    wrong_answers: WrongAnswers | None = None
    revision: str | None = None

    @property
    def clients(self) -> int:
        return self.engines[0].clients if len(self.engines) == 1 else sum(engine.clients for engine in self.engines)

    @property
    def open_files(self) -> int:
        return _FILES_WHEN_IDLE + self.api.idle_connections + self.clients

    @property
    def cpu_seconds(self) -> float:
        preparing = self.api.booked_seconds - max(0.0, self.api.free_at - self.now)
        streaming = _CPU_SECONDS_PER_TOKEN * sum(engine.counters.generation_tokens for engine in self.engines)
        return round(_CPU_SECONDS_TO_START + _IDLE_CORES * (self.now - self.started_at) + preparing + streaming, 2)

    def run_until(self, until: float) -> None:
        for engine in self.engines:
            engine.run_until(until)
        self.now = until

    def receive(self, request: Request, chance: random.Random) -> bool:
        """Takes a request. Returns False if the API server answers with an error at once."""
        if self.api.refuses(request, chance):
            return False
        self.api.prepare(request)
        engine = self.engines[-1]
        if len(self.engines) > 1 and chance.random() >= self.pinned_share:
            for candidate in self.engines:
                candidate.run_until(request.arrived_at)
            engine = min(self.engines, key=lambda each: each.clients + chance.random())
        if self.kv_transfer_seconds:
            request.deferred_until = request.queued_at + self.kv_transfer_seconds
        if self.slow_transfer_share and chance.random() < self.slow_transfer_share:
            request.deferred_until = request.queued_at + self.slow_transfer_seconds
        if self.transfer_failure_share and chance.random() < self.transfer_failure_share:
            engine.counters.transfers_failed += 1
            request.cached_tokens = 0
        if self.wrong_answers:
            self.wrong_answers.spoil(request, chance)
        engine.submit(request)
        return True
