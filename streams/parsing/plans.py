"""Maps a body's values to the fields of its samples. The mapping is computed once for each layout."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from detectors.dialects import Dialect, dialect_named
from detectors.samples import MAX_ENGINES_PER_POD, MAX_TEXT_LENGTH, EngineSample, PodSample
from detectors.signals import MAX_BUCKETS, MAX_VALUE, Histogram
from streams.parsing.exposition import ExpositionError
from streams.parsing.slots import ALL_ENGINES, STARTED, Place, Slot

MAX_MODELS_PER_POD = 32
_COUNTS = ("running", "waiting")
_ZERO_UNTIL_USED = (*_COUNTS, "steps")


class _HistogramPlan(NamedTuple):
    of_sum: int
    of_count: int
    bounds: list[float]
    buckets: list[int]


@dataclass(slots=True)
class _Fields:
    """The index of each field in the list of values."""

    numbers: dict[str, int] = field(default_factory=dict)
    histograms: dict[str, _HistogramPlan] = field(default_factory=dict)

    def read(self, values: Sequence[Any], are_valid: bool) -> dict[str, Any]:
        found = {name: values[index] for name, index in self.numbers.items()}
        for name, (total, count, bounds, buckets) in self.histograms.items():
            if not are_valid:
                if values[total] is None or values[count] is None:
                    continue
                bounds = [bound for bound, index in zip(bounds, buckets, strict=True) if values[index] is not None]
                buckets = [index for index in buckets if values[index] is not None]
            found[name] = Histogram(values[total], values[count], bounds, [values[index] for index in buckets])
        return found


class Plan:
    def __init__(self, meanings: list[tuple[Slot, ...]]) -> None:
        self._value_count = len(meanings)
        # Derived values that are sums, where each term is the highest of several values. They are appended to the
        # body's values.
        self._sums: list[list[list[int]]] = []
        # Derived values that are equal shares of another value, as its index and the number of shares. They follow the
        # sums.
        self._parts: list[tuple[int, int]] = []
        signals: dict[Place, list[tuple[Slot, int]]] = defaultdict(list)
        for index, slots in enumerate(meanings):
            for slot in slots:
                signals[slot.place].append((slot, index))
        fields: dict[tuple[str | None, str | None], _Fields] = defaultdict(_Fields)
        dialects: dict[str | None, str | None] = {}
        self.role: str | None = None
        for (model, engine, name), found in signals.items():
            if name in _COUNTS and all(slot.addend for slot, _ in found):
                continue  # A side queue that is empty does not show that nothing waits.
            self._place(name, found, fields[model, engine])
            if name in _COUNTS or (name == STARTED and (model, engine, "steps") not in signals):
                dialects[model], self.role = found[0][0].dialect, found[0][0].role
        if len(dialects) > MAX_MODELS_PER_POD:
            raise ExpositionError(f"more than {MAX_MODELS_PER_POD} models")
        for (model, _), of_engine in fields.items():
            self._add_zeros(of_engine.numbers, dialect_named(dialects.get(model)))
        self._models = [(model, dialect, *_parts_of(model, fields)) for model, dialect in dialects.items()]
        for model, _, _, engines in self._models:
            if engines and (of_all := fields.get((model, ALL_ENGINES))):
                self._divide(of_all, [each for _, each in engines])
        self.has_engine_series = any(slots[0].dialect for slots in meanings)
        self.has_counts = bool(dialects)

    def _place(self, name: str, found: list[tuple[Slot, int]], fields: _Fields) -> None:
        best_ranks: dict[str, int] = {}
        for slot, _ in found:
            best_ranks[slot.addend] = min(slot.rank, best_ranks.get(slot.addend, slot.rank))
        parts: dict[str, dict[Slot, list[int]]] = defaultdict(lambda: defaultdict(list))
        for slot, index in found:
            if slot.rank == best_ranks[slot.addend]:
                parts[slot.bound or slot.kind][slot].append(index)
        places = {part: self._place_of(list(shares.values())) for part, shares in parts.items()}
        if "sum" in places and "count" in places:
            fields.histograms[name] = _histogram(places.pop("sum"), places.pop("count"), places)
        elif (place := places.get("gauge", places.get("counter"))) is not None:
            fields.numbers[name] = place

    def _add_zeros(self, numbers: dict[str, int], dialect: Dialect) -> None:
        absent = [name for name, beside in dialect.zero_beside.items() if beside in numbers]
        # After the engine's first step, a missing gauge has been dropped somewhere and does not mean zero.
        if numbers.pop(STARTED, None) is not None and "steps" not in numbers:
            absent += _ZERO_UNTIL_USED
        numbers |= {name: self._place_of([]) for name in absent if name not in numbers}

    def _divide(self, of_all: _Fields, engines: list[_Fields]) -> None:
        """Divides pod-wide values evenly among the engines, so that the pod's sums and means stay correct."""

        def part(place: int) -> int:
            self._parts.append((place, len(engines)))
            return self._value_count + len(self._sums) + len(self._parts) - 1

        numbers = {name: part(place) for name, place in of_all.numbers.items()}
        histograms = {
            name: _HistogramPlan(part(total), part(count), bounds, list(map(part, buckets)))
            for name, (total, count, bounds, buckets) in of_all.histograms.items()
        }
        for engine in engines:
            engine.numbers, engine.histograms = numbers | engine.numbers, histograms | engine.histograms

    def _place_of(self, shares: list[list[int]]) -> int:
        if len(shares) == 1 == len(shares[0]):
            return shares[0][0]
        self._sums.append(shares)
        return self._value_count + len(self._sums) - 1

    def samples(self, values: list[float]) -> dict[str | None, PodSample]:
        """Returns a sample for each model that has valid request counts. The pod's name is not filled in yet."""
        for shares in self._sums:
            total = 0.0
            for places in shares:
                total += values[places[0]] if len(places) == 1 else _highest(values, places)
            values.append(total)
        for place, count in self._parts:
            values.append(values[place] / count)
        # NaN fails these comparisons too.
        are_valid = sum(values) <= MAX_VALUE and min(values, default=0) >= 0
        checked = values if are_valid else [value if 0 <= value <= MAX_VALUE else None for value in values]
        samples = {}
        for model, dialect, of_pod, of_engines in self._models:
            engines = [_engine(name, fields.read(checked, are_valid)) for name, fields in of_engines]
            if engines := [each for each in engines if each.running is not None or each.waiting is not None]:
                samples[model] = PodSample("", engines, dialect=dialect, **of_pod.read(checked, are_valid))
        return samples


def _parts_of(
    model: str | None, fields: dict[tuple[str | None, str | None], _Fields]
) -> tuple[_Fields, list[tuple[str, _Fields]]]:
    engines = [
        (engine, found)
        for (owner, engine), found in fields.items()
        if owner == model and engine is not None and found.numbers.keys() & _COUNTS
    ]
    if len(engines) > MAX_ENGINES_PER_POD:
        raise ExpositionError(f"more than {MAX_ENGINES_PER_POD} engines")
    if max([len(model or ""), *(len(name) for name, _ in engines)]) > MAX_TEXT_LENGTH:
        raise ExpositionError(f"a model or engine name longer than {MAX_TEXT_LENGTH} characters")
    of_process, of_model = (fields.get((owner, None), _Fields()).numbers for owner in (None, model))
    return _Fields(of_process | of_model), sorted(engines, key=lambda pair: (len(pair[0]), pair[0]))


def _histogram(total: int, count: int, buckets: dict[str, int]) -> _HistogramPlan:
    try:
        bounded = sorted((bound, place) for text, place in buckets.items() if 0 <= (bound := float(text)) <= MAX_VALUE)
    except ValueError:
        bounded = []
    if len(bounded) > MAX_BUCKETS:
        bounded = []
    return _HistogramPlan(total, count, [bound for bound, _ in bounded], [place for _, place in bounded])


def _highest(values: list[float], places: list[int]) -> float:
    return max((values[place] for place in places if not math.isnan(values[place])), default=math.nan)


def _engine(name: str, found: dict[str, Any]) -> EngineSample:
    engine = EngineSample(name, **found)
    if engine.awake is not None:
        engine.awake = engine.awake > 0
    if engine.kv_usage is not None and engine.kv_usage > 1:
        engine.kv_usage = None
    if engine.accepted_length is not None and engine.accepted_length < 1:
        engine.accepted_length = None  # The engine does not use speculative decoding, or has not decoded yet.
    return engine
