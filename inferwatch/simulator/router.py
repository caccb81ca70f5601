"""The router in front of one deployment's pods."""

import math
import random
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from inferwatch.simulator.counters import Durations
from inferwatch.simulator.pod import SimulatedPod
from inferwatch.simulator.request import Request

Routing = Literal["round_robin", "random", "least_loaded"]

_LEAST_LOADED_CHOICES = 8


@dataclass
class Router:
    """With `max_in_flight`, flow control holds the rest back, and rejects what its queue has no room for."""

    routing: Routing
    chance: random.Random
    max_in_flight: int | None = None
    max_queue: int = 100
    scheduling_seconds: float = 0.001
    reads_first_engine_only: bool = False
    # The share of requests that the engines end with an error.
    error_share: float = 0.0
    queue: deque[Request] = field(default_factory=deque)
    admitted: int = 0
    rejected: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    scheduling: Durations = field(default_factory=Durations)

    @property
    def watches_load(self) -> bool:
        return self.routing == "least_loaded" or self.max_in_flight is not None

    def dispatch(self, requests: Iterable[Request], all_pods: list[SimulatedPod], now: float) -> None:
        pods = [pod for pod in all_pods if pod.is_up and pod.is_ready and pod.weight]
        room = math.inf if self.max_in_flight is None else self.max_in_flight - sum(pod.clients for pod in pods)
        forwarded = []
        while pods and self.queue and room > 0:
            self.queue[0].arrived_at = now
            forwarded.append(self.queue.popleft())
            room -= 1
        for request in requests:
            if not pods:
                self.errors["ServiceUnavailable"] += 1
            elif room > 0:
                forwarded.append(request)
                room -= 1
            elif len(self.queue) < self.max_queue:
                self.queue.append(request)
            else:
                self.rejected += 1
                self.errors["ResourceExhausted"] += 1
        if forwarded:
            self._forward(forwarded, pods)

    def _forward(self, requests: list[Request], pods: list[SimulatedPod]) -> None:
        chance, size, before = self.chance, len(pods), self.admitted
        weights = list(accumulate(pod.weight for pod in pods)) if self.routing == "random" else []
        loads = [pod.clients for pod in pods] if self.routing == "least_loaded" else []
        # From a random start in this, the first of equals is any of them.
        ring, choices = [*range(size)] * 2, min(size, _LEAST_LOADED_CHOICES)
        picks = iter(chance.choices(range(size), cum_weights=weights, k=len(requests)) if weights else ())
        index, is_new_call = 0, True
        for request in requests:
            if is_new_call:
                self.admitted += 1
                if loads:
                    first = int(size * chance.random())
                    index = min(ring[first : first + choices], key=loads.__getitem__)
                else:
                    index = next(picks) if weights else self.admitted % size
            is_new_call = request.has_connection
            if self.error_share and chance.random() < self.error_share:
                request.ending = "error"
            is_held = pods[index].receive(request, chance)
            if not is_held or request.ending == "error":
                self.errors["ModelServerError"] += 1
            if loads:
                loads[index] += is_held and is_new_call
        self.scheduling.observe(self.scheduling_seconds, self.admitted - before)
