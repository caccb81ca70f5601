"""Synthesizes scrapes from logs: each pod's state at regular times, with the few signals that its lines show."""

import heapq
import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from detectors.diagnosis.exits import fatal_note
from detectors.dialects import SGLANG, VLLM
from detectors.samples import EngineSample, PodSample, Problem
from detectors.stats.noise import FEW_EVENTS
from streams.importing.document import Document, ImportContext
from streams.importing.logs.cadence import DEFAULT_INTERVAL_MS, survey
from streams.importing.logs.deaths import deaths_of
from streams.importing.logs.engines import Engine
from streams.importing.logs.events import PROCESS, Event
from streams.importing.logs.messages import Kind
from streams.importing.logs.pods import LoggedPod
from streams.parsing.reading import Reading
from streams.recordings.raw import TimedScrape

_MOST_REMARKS = 4
_NAMED_ROLE = re.compile(r".*(?:prefill|(decode))", re.I)
# A prefill pod generates one token for each prompt. The first two numbers are the most output tokens per prompt token
# for a pod that is named as a prefill pod, and for one that is not. The latter must also generate `_TIMES_LESS` times
# less than another pod of its model.
_NAMED_PREFILL_OUTPUT, _PREFILL_OUTPUT, _TIMES_LESS = 0.05, 0.01, 30
_OUTLIVED_MS = 60_000  # An API server that still fails requests this long after its engine died has not exited.


class _Server:
    def __init__(self, pod: LoggedPod, documents: Sequence[Document]) -> None:
        self.pod, self.place, self.engines = pod, documents[pod.streams[0].document].name, list[Engine]()
        # The times of its process's lines, by kind.
        self.times_ms: dict[Kind, list[int]] = defaultdict(list)
        for event in pod.events(PROCESS):
            self.times_ms[event.kind].append(event.time_ms)
        answers_ms = self.times_ms[Kind.ANSWERED][:: len(pod.engines) or 1]
        self.cadences = cadences = [survey(pod.name, pod.events(name), answers_ms, documents) for name in pod.engines]
        ends_ms = [*(each.last_ms for each in cadences), *(each[-1] for each in self.times_ms.values() if each)]
        self.deaths = deque(deaths_of(pod, self.times_ms))
        firsts_ms = [*(each.first_ms for each in cadences), *(each.at_ms for each in self.deaths)]
        self.span_ms, self.is_dead = (min(firsts_ms or ends_ms), max(ends_ms)), False
        self.output = sum(each.generated for each in cadences) / max(sum(each.prompted for each in cadences), 1)
        # A role or a cap that changes from one start to the next is not known.
        roles = {*(each.role for each in pod.settings), *(each.role for each in cadences)} - {None}
        caps = {each.cap for each in pod.settings} - {None}
        self.role, self.cap = roles.pop() if len(roles) == 1 else None, caps.pop() if len(caps) == 1 else None

    def events(self, engine: str) -> Iterator[Event]:
        """Yields an engine's events.

        A crash is left out if the API server stays up, so that its failed requests are seen.
        """
        failures_ms, outlived_until_ms = self.times_ms[Kind.FAILED], 0.0
        for event in heapq.merge(self.pod.events(engine), self.pod.events(PROCESS), key=lambda event: event[:3]):
            if event.kind is Kind.CRASH and event.time_ms >= outlived_until_ms:
                restart_ms = next((each for each in self.times_ms[Kind.START] if each > event.time_ms), float("inf"))
                if bisect_right(failures_ms, event.time_ms + _OUTLIVED_MS) < bisect_right(failures_ms, restart_ms):
                    outlived_until_ms = restart_ms
            if event.kind is not Kind.CRASH or event.time_ms >= outlived_until_ms:
                yield event

    def scrape(self, time_ms: int) -> Reading | Problem | None:
        """Returns the pod's state at a time, which must not decrease.

        Each death fails at least one scrape, even at the log's end.
        """
        reading = self._reading(time_ms) if self.engines else None
        self.is_dead &= reading is None
        while len(self.deaths) > 1 and self.deaths[1].at_ms < time_ms:
            self.deaths.popleft()
        if not self.deaths or (death := self.deaths[0]).at_ms >= time_ms:
            return reading
        if reading or death.until_ms <= time_ms:
            self.deaths.popleft()
        self.is_dead = reading is None
        return reading or Problem("refused", fatal_note(death.fatal_error) or "", fatal_error=death.fatal_error)

    def _reading(self, time_ms: int) -> Reading | None:
        sample = PodSample("", dialect=(SGLANG if self.cadences[0].is_sglang else VLLM).name)
        has_pace = len(self.times_ms[Kind.ANSWERED]) >= FEW_EVENTS
        for engine in self.engines:
            if state := engine.at(time_ms):
                (gauges, done), optional = state, engine.cadence.optional
                found = EngineSample(gauges.engine, running=gauges.running, waiting=gauges.waiting, **done._asdict())
                found.kv_usage, found.accepted_length = gauges.kv_usage, gauges.accepted_length
                found.deferred = (gauges.deferred or 0) if "deferred" in optional else None
                found.preemptions = done.preemptions if "preemptions" in optional else None
                found.finished = done.finished if has_pace and any(c.has_deep_queue for c in self.cadences) else None
                found.max_running = self.cap or None
                sample.http_requests = (sample.http_requests or 0) + done.finished if has_pace else None
                sample.engines.append(found)
        sample.http_client_errors = bisect_right(self.times_ms[Kind.REFUSED], time_ms) or None
        sample.http_server_errors = bisect_right(self.times_ms[Kind.FAILED], time_ms) or None
        return Reading({self.pod.model: sample}, role=self.role) if sample.engines else None


def scrapes_of(
    pods: Sequence[LoggedPod], documents: Sequence[Document], importing: ImportContext
) -> Iterator[TimedScrape]:
    servers, told = [_Server(pod, documents) for pod in pods], set[tuple[str, str]]()
    spans = [server.span_ms for server in servers]
    for server in servers:
        pod, server.role = server.pod, server.role or _likely_role(server, servers, importing.assume)
        has_requests = any(stream.has_requests for stream in pod.streams)
        shared = server.cadences, spans, has_requests, partial(_tell_once, told, importing.assume, pod.name)
        for name, cadence in zip(pod.engines, server.cadences, strict=True):
            server.engines.append(Engine(pod.name, cadence, *shared, server.events(name)))
    if not any(each.has_deep_queue for server in servers for each in server.cadences):
        importing.blind_rules["queue_delay"] = "a log's access lines reveal the wait only when the queue is deep"
    step_ms = max(
        DEFAULT_INTERVAL_MS, min((each.interval_ms for server in servers for each in server.cadences), default=0)
    )
    time_ms = min(spans)[0]
    while servers:
        going_on, due_ms = [], []
        for server in servers:
            pod, reading = server.pod, server.scrape(time_ms)
            labels = dict.fromkeys(importing.groups.namespace[-1:], pod.namespace) if pod.namespace else {}
            later_ms = [until_ms for engine in server.engines if (until_ms := engine.unseen_until_ms) is not None]
            later_ms += [server.deaths[0].at_ms + 1] if server.deaths else []
            if isinstance(reading, Problem):
                # A pod that has never answered finds its group by its labels.
                for names, text in ((importing.groups.model, pod.model), (importing.groups.role, server.role)):
                    labels |= dict.fromkeys(names[-1:], text) if text else {}
            has_left = not (later_ms or server.is_dead) and any(engine.has_exited for engine in server.engines)
            if reading or has_left:
                yield TimedScrape(time_ms, pod.name, labels, reading, "model", server.place, is_retired=not reading)
            if later_ms:
                going_on.append(server)
                due_ms.append(time_ms + 1 if reading else min(later_ms))
        servers = going_on
        time_ms += -((time_ms - min(due_ms, default=0)) // step_ms) * step_ms


def _likely_role(server: _Server, servers: Sequence[_Server], assume: Callable[[str], None]) -> str | None:
    """Guesses a pod's role from its name, or else from its token counts. SGLang's lines would have stated the role."""
    named = _NAMED_ROLE.match(server.pod.name)
    if not server.cadences:
        return None
    if named and not server.cadences[0].is_sglang and (named[1] or server.output <= _NAMED_PREFILL_OUTPUT):
        return "decode" if named[1] else "prefill"
    most = max(other.output for other in servers if other.pod.model == server.pod.model)
    if server.cadences[0].prompted and 0 < server.output <= min(_PREFILL_OUTPUT, most / _TIMES_LESS):
        assume("Pods that generate hardly any tokens for their prompts are assumed to be prefill pods.")
        return "prefill"
    return None


def _tell_once(told: set[tuple[str, str]], assume: Callable[[str], None], pod: str, topic: str, sentence: str) -> None:
    """Reports each topic once for each pod, and only a few in all, since a crash loop would fill the page."""
    is_new = (pod, topic) not in told and len(told) < _MOST_REMARKS
    told.update([(pod, topic)] if is_new else [])
    assume(sentence if is_new else "The logs have more exits or silences than are listed here.")
