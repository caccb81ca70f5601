"""What clients send and when, from a generator or a trace, and how patient they are."""

import csv
import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from inferwatch.simulator.request import Request
from streams.errors import InputError
from streams.recordings.files import read_lines

_DAY_SECONDS = 86_400
_PREFIX_SHARE_OF_PROMPT = 0.8
_ACCEPTANCE_DEVIATION = 0.25  # Between requests, as a share of the mean.
_COLUMNS = ("timestamp", "contexttokens", "generatedtokens")


class Arrival(NamedTuple):
    at: float
    prompt_tokens: int
    output_tokens: int


class Trace:
    """Arrivals from second 0 on, played in a loop."""

    def __init__(self, arrivals: list[Arrival]) -> None:
        self.arrivals, self.times = arrivals, [arrival.at for arrival in arrivals]
        self.seconds = self.times[-1] + 1
        self.peak_per_second = max(Counter(at // 60 for at in self.times).values()) / min(60, self.seconds)
        self.burstiness = self.peak_per_second * self.seconds / len(arrivals)
        self.prompt_tokens = fmean(arrival.prompt_tokens for arrival in arrivals)
        self.output_tokens = fmean(arrival.output_tokens for arrival in arrivals)


def read_trace(path: Path) -> Trace:
    """Reads a CSV file that has the columns of the Azure LLM inference traces."""
    rows: list[tuple[datetime, int, int]] = []
    columns: list[int] = []
    delimiter = ","
    for number, line in read_lines(path):
        if not columns:
            delimiter = max(",;\t", key=line.count)
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
        if not columns:
            names = [cell.lower() for cell in cells]
            columns = [names.index(name) for name in _COLUMNS] if set(_COLUMNS) <= set(names) else []
        elif any(cells):
            try:
                at, prompt, output = (cells[index] for index in columns)
                rows.append((datetime.fromisoformat(at).replace(tzinfo=None), max(1, int(prompt)), max(1, int(output))))
            except (ValueError, IndexError):
                raise InputError(f"{path}, line {number}: expected an ISO 8601 time and two whole numbers") from None
    if not rows:
        raise InputError(f"{path} has no rows under the columns TIMESTAMP, ContextTokens and GeneratedTokens")
    rows.sort()
    return Trace([Arrival((at - rows[0][0]).total_seconds(), prompt, output) for at, prompt, output in rows])


@dataclass
class Traffic:
    """Poisson arrivals with log-normal lengths, or a trace thinned or thickened to the same peak rate."""

    requests_per_second: float
    prompt_tokens: float = 400
    output_tokens: float = 120
    length_sigma: float = 0.5
    # The share of requests whose prompt is, for the most part, a prefix that the engines have cached.
    shared_prefix_share: float = 0.0
    # The mean share of draft tokens that are accepted, where the engines speculate.
    acceptance: float = 0.0
    trace: Trace | None = field(default=None, repr=False)
    has_daily_cycle: bool = False
    # Where in the day, and in the trace, the simulation begins.
    offset_seconds: float = 0.0
    max_tokens: int = 4096
    # As a benchmark does: every answer runs to the length that was asked for.
    ignores_end: bool = False
    # The shares of requests whose client stops reading, and that no server would take.
    abort_share: float = 0.0
    invalid_share: float = 0.0
    timeout_seconds: float | None = None
    retries: int = 0
    # A closed-loop client keeps this many in flight.
    batch_requests: int = 0
    # A call for embeddings has from one to this many inputs.
    most_inputs: int = 1
    # One more client, whose requests come on top of these.
    tenant: "Traffic | None" = None

    def rate_at(self, now: float) -> float:
        if not self.has_daily_cycle:
            return self.requests_per_second
        return self.requests_per_second * (
            0.6 + 0.4 * math.sin(2 * math.pi * (now + self.offset_seconds) / _DAY_SECONDS)
        )

    def requests(
        self, start: float, end: float, in_flight: int, longest_tokens: int, chance: random.Random
    ) -> list[Request]:
        arrivals = [self._drawn(start, chance) for _ in range(self.batch_requests - in_flight)]
        requests = []
        for at, prompt, output in arrivals + self._arrivals(start, end, chance):
            prompt = prompt if prompt < longest_tokens else longest_tokens
            if self.most_inputs > 1:
                requests += [
                    Request(at, prompt, 1, has_connection=False) for _ in range(chance.randrange(self.most_inputs))
                ]
            requests.append(self._request(at, prompt, output if output < longest_tokens else longest_tokens, chance))
        if self.tenant:
            requests += self.tenant.requests(start, end, 0, longest_tokens, chance)
            requests.sort(key=lambda request: request.arrived_at)
        return requests

    def retry_of(self, request: Request, now: float) -> Request:
        retry = Request(now, request.prompt_tokens, request.output_tokens, request.ending, retries=request.retries + 1)
        retry.acceptance, retry.gives_up_at = request.acceptance, now + (self.timeout_seconds or math.inf)
        return retry

    def _request(self, at: float, prompt_tokens: int, output_tokens: int, chance: random.Random) -> Request:
        request = Request(at, prompt_tokens, output_tokens)
        if self.ignores_end or output_tokens >= self.max_tokens:
            request.output_tokens, request.ending = min(output_tokens, self.max_tokens), "length"
        if self.shared_prefix_share and chance.random() < self.shared_prefix_share:
            request.cached_tokens, request.is_prefix_hit = int(_PREFIX_SHARE_OF_PROMPT * prompt_tokens), True
        if self.acceptance:
            request.acceptance = min(1.0, max(0.0, self.acceptance * chance.gauss(1, _ACCEPTANCE_DEVIATION)))
        if self.abort_share and chance.random() < self.abort_share:
            request.output_tokens, request.ending = chance.randint(1, request.output_tokens), "abort"
        if self.invalid_share:
            request.is_invalid = chance.random() < self.invalid_share
        if self.timeout_seconds:
            request.gives_up_at = at + self.timeout_seconds
        return request

    def _arrivals(self, start: float, end: float, chance: random.Random) -> list[tuple[float, int, int]]:
        rate, at, arrivals = self.rate_at(start), start, []
        if self.trace:
            return list(self._traced(self.trace, start, end, rate / self.trace.peak_per_second, chance))
        while rate and (at := at + chance.expovariate(rate)) < end:
            arrivals.append(self._drawn(at, chance))
        return arrivals

    def _drawn(self, at: float, chance: random.Random) -> tuple[float, int, int]:
        sigma = self.length_sigma
        shift = -sigma * sigma / 2  # Keeps the mean.
        prompt = round(self.prompt_tokens * math.exp(chance.gauss(shift, sigma)))
        return at, prompt or 1, round(self.output_tokens * math.exp(chance.gauss(shift, sigma))) or 1

    def _traced(
        self, trace: Trace, start: float, end: float, copies: float, chance: random.Random
    ) -> Iterator[tuple[float, int, int]]:
        loop, position = divmod(start + self.offset_seconds, trace.seconds)
        index = round(loop) * len(trace.times) + bisect_left(trace.times, position)
        while True:
            loop, row = divmod(index, len(trace.times))
            at = loop * trace.seconds + trace.times[row] - self.offset_seconds
            if at >= end:
                return
            # Further copies take the lengths of the rows just before, which keeps the trace's mix.
            for copy in range(int(copies + chance.random())):
                _, prompt, output = trace.arrivals[(row - copy) % len(trace.times)]
                yield max(at, start), prompt, output
            index += 1
