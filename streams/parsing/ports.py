"""A pod whose ranks each have a port: their bodies travel as one, and are read as one pod.

Each port's part follows a comment, so that a raw recording keeps them apart. A port that failed has an empty part.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from detectors.samples import MAX_ENGINES_PER_POD, MAX_TEXT_LENGTH, EngineSample, PodSample, Problem
from detectors.signals import MAX_VALUE, POD_SIGNALS, Combine
from streams.parsing.reading import Reading

MAX_PORTS = 64  # This is more than the number of GPUs in any node.
NEXT_PORT = "\n# inferwatch: next port\n"


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


# How these signals are combined across ranks. All others are summed. Each rank has its own API server, which can use
# one core.
_COMBINED: dict[str, Combine] = {"started_at_seconds": max, "cpu_seconds": _mean}


def joined(bodies: Sequence[str | None]) -> str:
    """Joins the bodies of a pod's ports, which must be in the order of the ports."""
    return "".join(NEXT_PORT + (body or "") for body in bodies)


def read_ports(body: str, read: Callable[[str], Reading | Problem]) -> Reading | Problem:
    parts = body.split(NEXT_PORT, MAX_PORTS + 1)[1:]
    if len(parts) > MAX_PORTS:
        return Problem("invalid_metrics", f"more than {MAX_PORTS} ports")
    results = [read(part) for part in parts]
    readings = {index: each for index, each in enumerate(results) if isinstance(each, Reading) and each.models}
    if not readings:
        return next((result for part, result in zip(parts, results, strict=True) if part), results[0])
    by_model: dict[str | None, dict[int, PodSample]] = defaultdict(dict)
    for index, reading in readings.items():
        for model, sample in reading.models.items():
            by_model[model][index] = sample
    models = {model: _as_one(samples, len(parts) - len(readings)) for model, samples in by_model.items()}
    if any(len(sample.engines) > MAX_ENGINES_PER_POD for sample in models.values()):
        return Problem("invalid_metrics", f"more than {MAX_ENGINES_PER_POD} engines")
    return replace(next(iter(readings.values())), models=models)


def _as_one(samples: dict[int, PodSample], silent_ports: int) -> PodSample:
    engines = {each.engine: each for index, sample in samples.items() for each in _named(index, sample.engines)}
    pod = PodSample("", list(engines.values()), dialect=next(iter(samples.values())).dialect)
    # A sum over only some ports would drop now and jump when the others return, so none is reported.
    for name in () if silent_ports else POD_SIGNALS:
        if values := [value for sample in samples.values() if (value := getattr(sample, name)) is not None]:
            setattr(pod, name, min(_COMBINED.get(name, sum)(values), MAX_VALUE))
    pod.unscraped_ranks = float(silent_ports)
    return pod


def _named(index: int, engines: list[EngineSample]) -> list[EngineSample]:
    """Gives the engines of one port unique names.

    Independent servers all number theirs from 0, and a name must not depend on which ports answer.
    """
    if index == 0 or engines[0].engine != "0":
        return engines
    if len(engines) == 1:
        return [replace(engines[0], engine=str(index))]
    return [replace(each, engine=f"{index}/{each.engine}"[:MAX_TEXT_LENGTH]) for each in engines]
