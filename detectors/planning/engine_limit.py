"""How many requests a second one engine can serve, from what its steps cost and what fits into one."""

from typing import Literal, NamedTuple

from detectors.diagnosis.workload import Shape
from detectors.scales import NEARLY_ALL
from detectors.window.periods import Period

Bound = Literal["concurrency_cap", "kv_cache", "prefill"]

_USABLE_CACHE = 0.97
_LARGEST_BATCH = 100_000  # The batch size to assume for a server with neither a known cap nor a gauge of its cache.
_CHUNKED_STEPS, _MOST_CHUNKING_COST = 3, 2
_PREFILL_BOUND = 0.75  # With this share of the time spent on prompts, a larger batch gains next to nothing.


class StepLine(NamedTuple):
    fixed_seconds: float
    seconds_per_token: float

    def gap_at(self, tokens: float) -> float:
        return self.fixed_seconds + self.seconds_per_token * tokens


def line_through(period: Period, seconds_per_token: float) -> StepLine:
    """Returns the line with this slope through the period's step time. The period must have tokens."""
    gap, tokens = period.token_gap or 0.0, period.tokens_per_step
    slope = min(max(seconds_per_token, 0.0), NEARLY_ALL * gap / tokens) if tokens else 0.0
    return StepLine(gap - slope * tokens, slope)


def batch_of(shape: Shape, cap: float | None) -> float:
    """Returns how many requests run at once in a full engine. On average half of one more would fit into the cache."""
    fitting = max(1.0, _USABLE_CACHE / shape.cache_share - 0.5) if shape.cache_share else _LARGEST_BATCH
    return min(fitting, cap or _LARGEST_BATCH)


def seconds_per_request(shape: Shape, line: StepLine, batch: float) -> float:
    """Returns a full engine's time for one request. A step's fixed part is shared by its batch."""
    tokens = (
        shape.prompt_tokens + shape.output_tokens + (shape.recomputed_tokens if batch == batch_of(shape, None) else 0)
    )
    return line.fixed_seconds * shape.steps / batch + line.seconds_per_token * tokens


def seconds_in_chunks(period: Period, shape: Shape, line: StepLine, unchunked_seconds: float) -> float:
    """Estimates the time per request of chunked prefill.

    Prompts beyond a step's token budget, which no metric gives, are computed one after another.

    Their time in prefill then shows what each takes of the engine, less the step that it shares with the next.
    """
    prefill_seconds, gap = period.ratio("prefill_seconds_sum", "finished") or 0.0, period.token_gap or 0.0
    is_chunked = prefill_seconds >= _CHUNKED_STEPS * gap
    if not is_chunked or line.seconds_per_token * shape.prompt_tokens < unchunked_seconds / 2:
        return 0.0
    return min(prefill_seconds - gap, _MOST_CHUNKING_COST * unchunked_seconds)


def bound_of(shape: Shape, line: StepLine, cap: float | None) -> Bound:
    batch = batch_of(shape, cap)
    if line.seconds_per_token * shape.prompt_tokens >= _PREFILL_BOUND * seconds_per_request(shape, line, batch):
        return "prefill"
    return "concurrency_cap" if batch == cap else "kv_cache"
