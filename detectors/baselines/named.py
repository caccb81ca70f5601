"""A baseline is a name, a model and what it learns from. A rule lists those that it reads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, cast

from detectors.baselines.levels import Model, RollingMedian
from detectors.baselines.service import Service
from detectors.baselines.step_time import StepTime
from detectors.window.group import Traffic
from detectors.window.periods import MIN_REQUESTS, Period
from detectors.window.router import RouterPeriod

# In periods. Hit rates and the shape of requests change slowly; traffic follows the time of day.
LONG_MEMORY = 120
SHORT_MEMORY = 30
_WARM_UP_MS = 420_000  # With less, the spread is a guess.
_MIN_LEARNED_PERIODS = 6  # The same, where periods are long.
NEVER_MS = -(2**53)

ModelT = TypeVar("ModelT", bound=Model)


class Lesson(NamedTuple):
    """A stretch of the past that no incident grew out of. Each part is missing if there is none to learn from."""

    period: Period | None = None
    traffic: Sequence[Traffic] = ()
    router: RouterPeriod | None = None


@dataclass(frozen=True)
class Baseline(Generic[ModelT]):
    # Stored in checkpoints: rename none.
    name: str
    model: Callable[[], ModelT]
    # The value to learn, if any. It is also given the models as they stand.
    measure: Callable[[Lesson, "Learned"], float | None]
    memory_periods: int = LONG_MEMORY
    is_per_pod: bool = False


def of_period(
    measure: Callable[[Period], float | None], min_requests: int = MIN_REQUESTS
) -> Callable[[Lesson, "Learned"], float | None]:
    return lambda lesson, _: (
        measure(lesson.period) if lesson.period and lesson.period.requests >= min_requests else None
    )


def log_latency(
    name: str, seconds: Callable[[Period], float | None], min_requests: int = MIN_REQUESTS
) -> Baseline[RollingMedian]:
    """The baseline of a latency. It learns the logarithm, so that a spread is a factor."""

    def measure(period: Period) -> float | None:
        return math.log(value) if (value := seconds(period)) else None

    return Baseline(name, RollingMedian, of_period(measure, min_requests), SHORT_MEMORY)


LOG_FIRST_TOKEN = log_latency("log_first_token", lambda period: period.first_token)


@dataclass(slots=True)
class Learned:
    """The models of a group or of one pod."""

    models: dict[str, Model] = field(default_factory=dict)
    # The last period in which an incident paused its learning.
    paused_at_ms: int = NEVER_MS

    def __getitem__(self, baseline: Baseline[ModelT]) -> ModelT:
        if baseline.name not in self.models:
            self.models[baseline.name] = baseline.model()
        return cast(ModelT, self.models[baseline.name])

    def learn(self, baselines: Sequence[Baseline[Model]], lesson: Lesson) -> None:
        for baseline in baselines:
            if (value := baseline.measure(lesson, self)) is not None:
                self[baseline].learn(value, baseline.memory_periods)


@dataclass(slots=True)
class Baselines:
    group: Learned = field(default_factory=Learned)
    pods: dict[str, Learned] = field(default_factory=dict)
    step_time: StepTime = field(default_factory=StepTime)
    service: Service = field(default_factory=Service)

    def of_pod(self, name: str) -> Learned:
        if name not in self.pods:
            self.pods[name] = Learned()
        return self.pods[name]


def periods_to_warm(period_ms: int) -> int:
    return max(_MIN_LEARNED_PERIODS, math.ceil(_WARM_UP_MS / period_ms))


def is_warm(model: Model | StepTime, period_ms: int) -> bool:
    return model.samples >= periods_to_warm(period_ms)
