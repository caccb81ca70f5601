"""The scrapes that the logs stand for: each pod's state at even times, as the few series that its lines show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from detectors.dialects import SGLANG, VLLM
from streams.importing.document import Document, Importing
from streams.importing.logs.cadence import DEFAULT_INTERVAL_MS, Cadence, survey
from streams.importing.logs.engines import PRESUMED_MS, Engine, Setting, State
from streams.importing.logs.pods import Pod
from streams.importing.logs.store import Store
from streams.recordings.raw import TimedScrape

_MOST_REMARKS = 20


class _Server(NamedTuple):
    pod: Pod
    labels: dict[str, str]
    place: str
    engines: list[Engine]


def scrapes_of(
    pods: Sequence[Pod], store: Store, documents: Sequence[Document], importing: Importing
) -> Iterator[TimedScrape]:
    cadences = [
        {engine: survey(pod.name, store.of_engine(number, engine), documents) for engine in pod.engines}
        for number, pod in enumerate(pods)
    ]
    every = [cadence for of_pod in cadences for cadence in of_pod.values()]
    spans = [_span(number, of_pod, store) for number, of_pod in enumerate(cadences)]
    servers, assume = [], _at_most(_MOST_REMARKS, importing.assume)
    for number, (pod, of_pod) in enumerate(zip(pods, cadences, strict=True)):
        last_ms = max(cadence.last_ms for cadence in of_pod.values())
        has_requests = any(stream.has_requests for stream in pod.streams)
        rest = last_ms, has_requests, partial(_others_until_ms, spans), assume
        engines = [
            Engine(store.of_engine(number, name), store.of_process(number), Setting(pod.name, cadence, *rest))
            for name, cadence in of_pod.items()
        ]
        labels = dict.fromkeys(importing.groups.namespace[-1:], pod.namespace) if pod.namespace else {}
        servers.append(_Server(pod, labels, documents[pod.streams[0].document].name, engines))
    step_ms = max(DEFAULT_INTERVAL_MS, min(cadence.interval_ms for cadence in every))
    return _at_even_times(servers, min(cadence.first_ms for cadence in every), step_ms, importing)


def _at_most(count: int, assume: Callable[[str], None]) -> Callable[[str], None]:
    """A pod in a crash loop would fill the page."""
    told: set[str] = set()

    def tell(sentence: str) -> None:
        if len(told) <= count and sentence not in told:
            told.add(sentence)
            assume(sentence if len(told) <= count else "The logs have more exits and silences than are listed here.")

    return tell


def _span(pod: int, cadences: dict[str, Cadence], store: Store) -> tuple[int, int]:
    last_ms = max((event.time_ms for event in store.of_process(pod)), default=0)
    return min(each.first_ms for each in cadences.values()), max(last_ms, *(each.last_ms for each in cadences.values()))


def _others_until_ms(spans: Sequence[tuple[int, int]], after_ms: int) -> int:
    """A log of another day says nothing of this one."""
    return max((last_ms for first_ms, last_ms in spans if first_ms <= after_ms + PRESUMED_MS), default=after_ms)


def _at_even_times(servers: list[_Server], time_ms: int, step_ms: int, importing: Importing) -> Iterator[TimedScrape]:
    while servers:
        going_on, due_ms = [], []
        for server in servers:
            scrape = partial(TimedScrape, time_ms, server.pod.name, server.labels, kind="model", place=server.place)
            states = [(engine.setting.cadence, state) for engine in server.engines if (state := engine.at(time_ms))]
            later_ms = [until_ms for engine in server.engines if (until_ms := engine.unseen_until_ms) is not None]
            if states:
                yield scrape(result=importing.reader.read(_body(server.pod.model, states), "model"))
            elif not later_ms and any(engine.has_exited for engine in server.engines):
                yield scrape(result=None, is_retired=True)
            if later_ms:
                going_on.append(server)
                due_ms.append(time_ms + 1 if states else min(later_ms))
        servers = going_on
        time_ms += -((time_ms - min(due_ms, default=0)) // step_ms) * step_ms


def _body(model: str | None, states: Sequence[tuple[Cadence, State]]) -> str:
    """Under the server's own names, so that the user's thresholds on them apply."""
    lines = []
    for cadence, state in states:
        dialect = SGLANG if cadence.is_sglang else VLLM
        # Nothing needs escaping: a model's name is read only up to a quote, a backslash or a space.
        labels = f'{dialect.engine_label}="{state.gauges.engine}",{dialect.model_labels[0]}="{model or ""}"'
        for signal, value in _signals(cadence, state).items():
            if value is not None:
                name, where = dialect.metrics[signal][0]
                more = "".join(f',{label}="{values[0]}"' for label, values in where.items())
                lines.append(f"{dialect.prefixes[0]}{name}{{{labels}{more}}} {value}\n")
    return "".join(lines)


def _signals(cadence: Cadence, state: State) -> dict[str, float | None]:
    gauges, done = state
    return {
        "running": gauges.running,
        "waiting": gauges.waiting,
        "kv_usage": gauges.kv_usage,
        "generation_tokens": done.generation_tokens,
        "prompt_tokens": done.prompt_tokens,
        "deferred": (gauges.deferred or 0) if "deferred" in cadence.optional else None,
        "preemptions": done.preemptions if "preemptions" in cadence.optional else None,
        "accepted_length": gauges.accepted_length,
    }
