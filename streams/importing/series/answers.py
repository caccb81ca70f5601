"""Saved answers of Prometheus's query API, whole or as jq and promtool cut them down."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ijson  # type: ignore[import-untyped]

from streams.errors import InputError
from streams.importing.document import Document
from streams.importing.series.intake import Intake, epoch_ms
from streams.importing.series.store import MAX_SAMPLES_PER_SERIES, Batch, check_limit

# The quotes of a body within a recording's line are escaped, so these do not match there.
_MARKS = re.compile(
    r'"resultType"\s*+:|"metric"\s*+:\s*+\{\s*+(?:\}|"[^"]*+"\s*+:\s*+")|"errorType"\s*+:|"values"\s*+:\s*+\[\s*+\[\s*+\d'
)
_START = re.compile(r'\s*+(?:\[\s*+)*+\{\s*+"(\w++)"')
_FIRST_KEYS = {"status", "data", "resultType", "result", "metric", "values", "value", "error", "errorType"}
_FIRST_KEYS |= {"warnings", "infos", "isPartial", "stats", "query"}
_SLICE_CHARS = 65_536
_MAX_DEPTH, _MAX_LABELS = 32, 1000
_LISTS = ("values", "value", "timestamps", "warnings")


@dataclass(slots=True)
class _Object:
    """A JSON object that is being read."""

    line: int
    key: str = ""
    texts: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] | None = None
    # Each is flat: the pairs of `values` follow one another.
    lists: dict[str, list[Any]] = field(default_factory=dict)


def is_answer(head: str) -> bool:
    start = _START.match(head)
    return bool(start and start[1] in _FIRST_KEYS and _MARKS.search(head))


def read_answers(document: Document, intake: Intake) -> None:
    batch, stack = Batch(document.name), [_Object(0)]
    scalars: list[Any] | None = None
    has_series = False
    for line, events in _events(document):
        for event, value in events:
            if event in ("number", "string", "null"):
                if scalars is not None:
                    scalars.append(value)
                elif value is not None and len(stack[-1].texts) < _MAX_LABELS:
                    stack[-1].texts[stack[-1].key] = str(value)
            elif event == "map_key":
                stack[-1].key = value
                is_list = value in _LISTS and stack[-2].key != "metric"
                scalars = stack[-1].lists.setdefault(value, []) if is_list else None
            elif event == "start_map":
                stack.append(_Object(line))
                if len(stack) > _MAX_DEPTH:
                    raise InputError(f"{document.name}, line {line}: nested too deeply for an answer of the query API")
            elif event == "end_map":
                done, scalars = stack.pop(), None
                if stack[-1].key == "metric":
                    stack[-1].labels = done.texts
                elif done.labels is not None:
                    _take_series(done, batch, intake)
                    has_series = True
                elif done.texts.keys() & {"status", "resultType"}:
                    _take_outcome(done, document.name, intake)
                    batch = Batch(document.name)
        check_limit(document.name, len(scalars or ()) // 2, MAX_SAMPLES_PER_SERIES, "samples of one series")
    if not has_series:
        intake.assume(f"{document.name} holds no series.")


def _events(document: Document) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    """A slice at a time, since an answer is often one long line."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True, use_float=True)
    number, cause = 0, "not valid JSON"
    try:
        for number, line in document.lines():
            for start in range(0, len(line), _SLICE_CHARS):
                parser.send(line[start : start + _SLICE_CHARS].encode())
                yield number, events
                events.clear()
        cause = "the JSON is cut off; save the answer again"
        parser.close()
    except (ijson.JSONError, UnicodeError):
        raise InputError(f"{document.name}, line {number}: {cause}") from None


def _take_outcome(answer: _Object, file: str, intake: Intake) -> None:
    if answer.texts.get("status") == "error":
        error = answer.texts.get("error", "")[:300]
        raise InputError(f"{file}, line {answer.line}: this is an error of the query API, and has no series: {error!r}")
    for warning in answer.lists.get("warnings", ())[:1]:
        intake.assume(f"{file} may lack samples, as Prometheus warned: {str(warning)[:300]!r}.")


def _take_series(series: _Object, batch: Batch, intake: Intake) -> None:
    labels, place = series.labels or {}, f"{batch.file}, line {series.line}"
    if (piece := intake.stored_piece(batch, series.line, labels.pop("__name__", ""), labels)) is None:
        return
    flat = series.lists.get("values") or series.lists.get("value", [])
    # VictoriaMetrics exports the times in a list of their own.
    times, values = (series.lists["timestamps"], flat) if "timestamps" in series.lists else (flat[::2], flat[1::2])
    try:
        for time, text in zip(times, values, strict=True):
            time_ms = epoch_ms(float(time))
            if text is not None:
                intake.store.add(piece, time_ms, float(text))
    except (ValueError, TypeError) as error:
        cause = f"the samples of {piece.name} are not pairs of a time and a number ({str(error)[:100]})"
        raise InputError(f"{place}: {cause}") from None
