"""One engine with continuous batching: a concurrency cap, a KV cache and a token budget for each step.

Decoding requests are kept as sums and in a heap by their last step, so a step costs the same for any batch.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from itertools import chain, count

from inferwatch.simulator.counters import Counters
from inferwatch.simulator.request import Request


@dataclass(slots=True)
class EngineSpec:
    max_num_seqs: int = 32
    cache_tokens: int = 100_000
    token_budget: int = 2048
    step_seconds: float = 0.04
    seconds_per_token: float = 0.0002
    prefill_slowdown: float = 1.0
    caches_prefixes: bool = True
    # Requests beyond this are turned away before the scheduler sees them.
    max_waiting: int | None = None
    # Whether that is the server's own limit. A proxy's leaves no mark in the server's metrics.
    sheds_load: bool = False
    # With speculative decoding, the tokens that are proposed for each request in each step.
    draft_tokens: int = 0
    is_embedding: bool = False
    counts_nans: bool = False
    # A metrics pipeline may drop the latency histograms to save series.
    has_latencies: bool = True

    def batch_size(self, prompt_tokens: float, output_tokens: float) -> float:
        return min(self.max_num_seqs, self.cache_tokens / (prompt_tokens + output_tokens / 2))

    def capacity(self, prompt_tokens: float, output_tokens: float) -> float:
        """Estimates how many requests of this size a saturated engine serves each second."""
        tokens = prompt_tokens + output_tokens
        steps = max(output_tokens / self.batch_size(prompt_tokens, output_tokens), tokens / self.token_budget)
        return 1 / (steps * self.step_seconds + tokens * self.seconds_per_token)


class Engine:
    def __init__(self, spec: EngineSpec, now: float) -> None:
        self.spec, self.counters, self._clock = spec, Counters(), now
        self.is_hung = False
        self.admits = True
        self.slowdown = self.draft_quality = 1.0
        # The share of each request's cache that is never freed.
        self.leak_share = 0.0
        # Open connections, also those of requests that the API server still holds.
        self.clients = 0
        # Set on a prefill pod, whose finished requests go on to a decode pod.
        self.handed_over: list[tuple[float, Request]] | None = None
        # The scheduler learns of a request only between steps, so a hung engine's gauges miss these.
        self._arriving: deque[Request] = deque()
        self._waiting: deque[Request] = deque()
        self._deferred: list[tuple[float, int, Request]] = []
        # The budget goes to prompts in their order, so only the last one admitted can be left unfinished.
        self._prefilling: Request | None = None
        self._decoding: list[tuple[int, int, Request]] = []
        self._order, self._step_number = count(), 0
        self._held_tokens = self._leaked_tokens = self._tokens_per_step = self._frozen_seconds = 0.0
        self._first_deadline, self._has_abandoned = math.inf, False

    @property
    def running(self) -> int:
        return len(self._decoding) + (self._prefilling is not None)

    @property
    def deferred(self) -> int:
        return len(self._deferred)

    @property
    def waiting(self) -> int:
        return len(self._waiting) + len(self._deferred)

    @property
    def cache_usage(self) -> float:
        unwritten = self._prefilling.uncomputed_tokens if self._prefilling else 0
        return min(1.0, max(0, round(self._held_tokens + self._leaked_tokens - unwritten)) / self.spec.cache_tokens)

    def submit(self, request: Request) -> None:
        if request.is_prefix_hit and not self.spec.caches_prefixes:
            request.cached_tokens, request.is_prefix_hit = 0, False
        self._arriving.append(request)
        self.clients += request.has_connection
        if request.gives_up_at < self._first_deadline:
            self._first_deadline = request.gives_up_at

    def time_out(self, now: float) -> list[Request]:
        return self.abandon(lambda request: request.gives_up_at <= now) if now >= self._first_deadline else []

    def abandon(self, is_given_up: Callable[[Request], bool]) -> list[Request]:
        """Marks requests whose clients hung up.

        The engine drops them at its next step, so a hung one still shows them.
        """
        heaped = (entry[2] for entry in chain(self._deferred, self._decoding))
        gone, self._first_deadline = [], math.inf
        for request in chain(self._arriving, self._waiting, heaped, filter(None, [self._prefilling])):
            if request.is_abandoned:
                continue
            if is_given_up(request):
                request.is_abandoned = self._has_abandoned = True
                self._close(request)
                gone.append(request)
            elif request.gives_up_at < self._first_deadline:
                self._first_deadline = request.gives_up_at
        return gone

    def run_until(self, until: float) -> None:
        if self.is_hung:
            self._frozen_seconds += max(0.0, until - self._clock)
            self._clock = max(self._clock, until)
            return
        if self._has_abandoned:
            self._drop_abandoned()
        arriving, deferred = self._arriving, self._deferred
        while (now := self._clock) < until:
            while arriving and arriving[0].queued_at <= now:
                self._enqueue(arriving.popleft())
            while deferred and deferred[0][0] <= now:
                request = heappop(deferred)[2]
                self.counters.transfer_time.observe(request.deferred_until - request.queued_at)
                self._waiting.append(request)
            next_event = arriving[0].queued_at if arriving and arriving[0].queued_at < until else until
            if deferred and deferred[0][0] < next_event:
                next_event = deferred[0][0]
            if not self._step(next_event):
                self._clock, self._frozen_seconds = next_event, 0.0

    def _enqueue(self, request: Request) -> None:
        if self.spec.max_waiting is not None and len(self._waiting) >= self.spec.max_waiting:
            self.clients -= request.has_connection
            self.counters.rejected += self.spec.sheds_load
        elif request.deferred_until:
            heappush(self._deferred, (request.deferred_until, next(self._order), request))
        else:
            self._waiting.append(request)

    def _step(self, next_event: float) -> bool:
        spec, decoding = self.spec, self._decoding
        free_tokens = spec.cache_tokens - self._leaked_tokens - self._held_tokens - self._tokens_per_step
        has_preempted = free_tokens < 0 and self._preempt()
        prefilled, ready = 0, None
        if self._prefilling or (self._waiting and not has_preempted):
            prefilled, ready = self._prefill(free_tokens)
        if not (prefilled or decoding):
            return False
        tokens = len(decoding) * (1 + spec.draft_tokens) + prefilled * spec.prefill_slowdown
        seconds, repeats = self.slowdown * (spec.step_seconds + spec.seconds_per_token * tokens), 1
        if not (prefilled or has_preempted):
            # Until something arrives, ends or runs out of cache, each step is the same as this one.
            repeats = math.ceil((next_event - self._clock) / seconds)
            if (to_first_end := decoding[0][0] - self._step_number) < repeats:
                repeats = to_first_end
            if repeats * self._tokens_per_step > free_tokens:
                repeats = max(1, int(free_tokens / self._tokens_per_step))
        self._clock += repeats * seconds
        self._step_number += repeats
        if decoding or ready:  # A step that yields no token is not counted.
            self.counters.steps += repeats
        if decoding:
            self._decode(repeats, seconds)
        for request in ready or ():
            self._start_decoding(request)
        return True

    def _preempt(self) -> bool:
        """Preempts the newest requests, which lose their cache and go back to the head of the queue."""
        before = self.counters.preemptions
        room = self.spec.cache_tokens - self._leaked_tokens
        while self._held_tokens + self._tokens_per_step > room and self.running > 1:
            victim = self._prefilling or max(self._decoding, key=lambda entry: entry[1])[2]
            self._evict(victim)
            self._waiting.appendleft(victim)
            self.counters.preemptions += 1
        return self.counters.preemptions > before

    def _prefill(self, free_tokens: float) -> tuple[int, list[Request]]:
        """Returns the tokens that this step computes, and the requests whose prefill it completes."""
        spec, waiting, running = self.spec, self._waiting, len(self._decoding)
        left = budget = spec.token_budget - running
        request, ready = self._prefilling, []
        while left > 0:
            if request is None:
                if not waiting or running >= spec.max_num_seqs or not self.admits:
                    break
                tokens = waiting[0].prompt_tokens + waiting[0].generated_tokens
                # A prompt must fit whole, and the head of the queue blocks the rest.
                if tokens >= free_tokens and (running or self._leaked_tokens):
                    break
                request = waiting.popleft()
                free_tokens -= tokens + 1
                self._held_tokens += tokens
                request.uncomputed_tokens = tokens
                if request.admitted_at is None:
                    request.admitted_at = self._clock
                    request.uncomputed_tokens -= request.cached_tokens
            chunk = request.uncomputed_tokens if request.uncomputed_tokens < left else left
            request.uncomputed_tokens -= chunk
            left -= chunk
            if not request.uncomputed_tokens:
                ready.append(request)
                request, running = None, running + 1
        self._prefilling = request
        return budget - left, ready

    def _decode(self, steps: int, step_seconds: float) -> None:
        counters, decoding = self.counters, self._decoding
        tokens, turns = steps * self._tokens_per_step, steps * len(decoding)
        self._held_tokens += tokens
        counters.generation_tokens += tokens
        counters.token_gap.observe(step_seconds, turns - len(decoding) if self._frozen_seconds else turns)
        if self._frozen_seconds:
            counters.token_gap.observe(step_seconds + self._frozen_seconds, len(decoding))
            self._frozen_seconds = 0.0
        if self.spec.draft_tokens:
            counters.draft_tokens += turns * self.spec.draft_tokens
            counters.accepted_tokens += max(0.0, tokens - turns)
        while decoding and decoding[0][0] <= self._step_number:
            request = heappop(decoding)[2]
            self._stop_decoding(request)
            self._finish(request)

    def _start_decoding(self, request: Request) -> None:
        spec, counters = self.spec, self.counters
        if not request.generated_tokens:
            request.first_token_at = self._clock
            counters.prompt_tokens += request.prompt_tokens
            counters.prefix_hits += request.cached_tokens * request.is_prefix_hit
            counters.first_token_time.observe(self._clock - request.arrived_at)
        request.generated_tokens += 1
        counters.generation_tokens += not spec.is_embedding
        if (left := request.output_tokens - request.generated_tokens) <= 0:
            self._held_tokens -= request.prompt_tokens + request.generated_tokens - 1
            self._finish(request)
            return
        request.decodes_since = self._step_number
        request.tokens_per_step = pace = 1 + spec.draft_tokens * request.acceptance * self.draft_quality
        self._held_tokens += 1
        self._tokens_per_step += pace
        heappush(self._decoding, (self._step_number + math.ceil(left / pace), next(self._order), request))

    def _stop_decoding(self, request: Request) -> None:
        gained = request.tokens_per_step * (self._step_number - request.decodes_since)
        self._held_tokens -= request.prompt_tokens + request.generated_tokens + gained
        self._tokens_per_step -= request.tokens_per_step
        request.generated_tokens += int(gained)

    def _evict(self, request: Request) -> None:
        if request is self._prefilling:
            self._held_tokens -= request.prompt_tokens + request.generated_tokens
            self._prefilling = None
        else:
            self._decoding[:] = [entry for entry in self._decoding if entry[2] is not request]
            heapify(self._decoding)
            self._stop_decoding(request)

    def _drop_abandoned(self) -> None:
        for request in [self._prefilling, *(entry[2] for entry in self._decoding)]:
            if request and request.is_abandoned:
                self._evict(request)
        self._arriving = deque(request for request in self._arriving if not request.is_abandoned)
        self._waiting = deque(request for request in self._waiting if not request.is_abandoned)
        self._deferred = sorted(entry for entry in self._deferred if not entry[2].is_abandoned)
        self._has_abandoned = False

    def _close(self, request: Request) -> None:
        self.clients -= request.has_connection
        self.counters.closed += request.has_connection

    def _finish(self, request: Request) -> None:
        self._close(request)
        if self.leak_share:
            self._leaked_tokens += self.leak_share * (request.prompt_tokens + request.generated_tokens)
        if request.ending != "abort":  # vLLM counts a client's abort nowhere.
            self.counters.count_finished(request, self._clock)
        if self.handed_over is not None:
            self.handed_over.append((self._clock, request))
