"""Reads saved responses of Prometheus's query API, either whole or as jq and promtool trim them."""

import re
from collections.abc import Iterator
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
_MAX_DEPTH, _MAX_KEYS = 32, 1000

# A JSON object, with each key's values in one flat list. The pairs of `values` therefore follow one another.
_Object = dict[str, list[Any]]


def is_answer(head: str) -> bool:
    start = _START.match(head)
    return bool(start and start[1] in _FIRST_KEYS and _MARKS.search(head))


def read_answers(document: Document, intake: Intake) -> None:
    batch, has_series = Batch(document.name), False
    for line, found in _objects(document):
        if any(isinstance(each, dict) for each in found.get("metric", ())):
            _take_series(found, batch, line, intake)
            has_series = True
        elif found.get("status") == ["error"]:
            error = " ".join(map(str, found.get("error", ())))[:300]
            raise InputError(f"{batch.file}, line {line}: this is an error of the query API, not series: {error!r}")
        elif found.keys() & {"status", "resultType"}:
            batch = Batch(document.name)
        for warning in found.get("warnings", ())[:1]:
            intake.assume(f"{batch.file} may lack samples, as Prometheus warned: {str(warning)[:300]!r}.")
    if not has_series:
        intake.assume(f"{document.name} holds no series.")


def _objects(document: Document) -> Iterator[tuple[int, _Object]]:
    """Yields each JSON object as it ends. Nested objects are then discarded, except for a series' labels."""
    stack: list[_Object] = [{"": (scalars := list[Any]())}]
    for line, events in _events(document):
        for event, value in events:
            if event in ("number", "string", "null"):
                scalars.append(value)
            elif event == "map_key":
                scalars = stack[-1][value] = []
            elif event == "start_map":
                stack.append({})
            elif event == "end_map":
                found = stack.pop()
                key, scalars = next(reversed(stack[-1].items()))
                if key == "metric":
                    scalars.append({label: str(each[0]) for label, each in found.items() if each and each != [None]})
                else:
                    yield line, found
        if len(stack) > _MAX_DEPTH or len(stack[-1]) > _MAX_KEYS:
            raise InputError(f"{document.name}, line {line}: nested too deeply or too wide for the query API's answer")
        check_limit(document.name, len(scalars) // 2, MAX_SAMPLES_PER_SERIES, "samples of one series")


def _events(document: Document) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    """Yields the JSON parser's events one slice at a time, since a response is often one long line."""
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


def _take_series(series: _Object, batch: Batch, line: int, intake: Intake) -> None:
    labels = next(each for each in series["metric"] if isinstance(each, dict))
    if (piece := intake.stored_piece(batch, line, labels.pop("__name__", ""), labels)) is None:
        return
    flat = series.get("values") or series.get("value", [])
    # VictoriaMetrics exports the times in a list of their own.
    times, values = (series["timestamps"], flat) if "timestamps" in series else (flat[::2], flat[1::2])
    try:
        for time, text in zip(times, values, strict=True):
            time_ms = epoch_ms(float(time))
            if text is not None:
                intake.store.add(piece, time_ms, float(text))
    except (ValueError, TypeError) as error:
        cause = f"the samples of {piece.name} are not pairs of a time and a number ({str(error)[:100]})"
        raise InputError(f"{piece.place}: {cause}") from None
