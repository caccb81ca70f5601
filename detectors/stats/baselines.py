"""A baseline is a name, a model and what it learns from. A rule lists the baselines that it reads."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, Literal, TypeVar

from detectors.stats.models import HOUR_MEMORY, SHORT_MEMORY, Model, RollingMedian
from detectors.stats.service import Service
from detectors.stats.step_time import StepTime
from detectors.window.periods import KEPT_PERIODS, MIN_REQUESTS, Period

_WARM_UP_MS = 420_000  # After a shorter warm-up, the spread is a guess.
NEVER_MS = -(2**53)

ModelT = TypeVar("ModelT", bound=Model)
# A pod's or the group's `Period`, the group's `Traffic` in several periods, or a `RouterPeriod`.
Source = Literal["pod", "group", "traffic", "router"]


@dataclass(frozen=True)
class Baseline(Generic[ModelT]):
    # It is stored in checkpoints, so it must not be renamed.
    name: str
    model: Callable[[], ModelT]
    # Gives the value to learn from a sample of its source, if there is one.
    measure: Callable[[Any], float | None]
    source: Source = "group"
    memory_periods: int = HOUR_MEMORY
    # A group's period with fewer requests is not learned from.
    min_requests: int = MIN_REQUESTS
    # May change a value, or refuse it, by what has been learned so far.
    vet: Callable[[float, "Learned"], float | None] | None = None


def log_latency(
    name: str, seconds: Callable[[Period], float | None], min_requests: int = MIN_REQUESTS
) -> Baseline[RollingMedian]:
    """Returns the baseline of a latency. It learns the logarithm, so that a spread is a factor."""

    def measure(period: Period) -> float | None:
        return math.log(value) if (value := seconds(period)) else None

    return Baseline(name, RollingMedian, measure, "group", SHORT_MEMORY, min_requests)


LOG_FIRST_TOKEN = log_latency("log_first_token", lambda period: period.first_token)


@dataclass(slots=True)
class Learned:
    """The models of a group or of one pod."""

    models: dict[str, Model] = field(default_factory=dict)
    # The last period in which an incident paused its learning.
    paused_at_ms: int = NEVER_MS

    def __getitem__(self, baseline: Baseline[ModelT]) -> ModelT:
        """A baseline that has learned nothing is an empty model, which is not kept."""
        return self.models.get(baseline.name) or _empty(baseline.model)  # type: ignore[return-value]

    def learn(self, baselines: Iterable[Baseline[Model]], sample: object) -> None:
        for baseline in baselines:
            value = baseline.measure(sample)
            if value is not None and baseline.vet:
                value = baseline.vet(value, self)
            if value is None:
                continue
            if (model := self.models.get(baseline.name)) is None:
                model = self.models[baseline.name] = baseline.model()
            model.learn(value, baseline.memory_periods)


@cache
def _empty(model: Callable[[], Model]) -> Model:
    return model()


_NOTHING = Learned()


@dataclass(slots=True)
class Baselines:
    group: Learned = field(default_factory=Learned)
    pods: dict[str, Learned] = field(default_factory=dict)
    step_time: StepTime = field(default_factory=StepTime)
    service: Service = field(default_factory=Service)

    def of_pod(self, name: str) -> Learned:
        """Returns what the pod has learned, for reading only."""
        return self.pods.get(name, _NOTHING)


def periods_to_warm(period_ms: int) -> int:
    return max(KEPT_PERIODS, math.ceil(_WARM_UP_MS / period_ms))


def is_warm(model: Model | StepTime, period_ms: int) -> bool:
    return model.samples >= periods_to_warm(period_ms)
