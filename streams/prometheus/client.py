"""Instant queries over Prometheus's HTTP API, bounded in time and size."""

import logging
import re
from typing import Any, NamedTuple
from urllib.parse import urlencode

import orjson

from detectors.samples import MAX_TIME_MS
from streams.errors import InputError
from streams.prometheus.errors import QueryTooLargeError, SelectorRefusedError, UnavailableError
from streams.prometheus.query_options import NO_NAMESPACE, QueryOptions, is_too_long
from streams.prometheus.settings import PrometheusSettings, base_url, sole_namespace
from streams.scraping.targets import shown_url

log = logging.getLogger(__name__)

MAX_ANSWER_BYTES = 32 * 2**20
_MAX_WARNINGS = 10
_LIMITS = re.compile("too many|too large|exceed|limit|exhausted|timed out|timeout", re.I)
_BAD_QUERY = re.compile("parse error|cannot parse|invalid regexp")
# VictoriaMetrics starts an error with the whole query, whose words could hide the cause or be mistaken for it.
_ECHO = re.compile(r'^error when executing query="(?:[^"\\]|\\.)*+"[^:]*+: ')
_HINTS = {
    401: "check [prometheus.auth], and for Mimir or Cortex the tenant",
    403: "check [prometheus.auth]",
    404: "check the URL's path (Mimir: /prometheus; a VictoriaMetrics cluster: /select/0/prometheus)",
}


class StoredSeries(NamedTuple):
    """A series, with its samples as times in milliseconds and values as text."""

    name: str
    labels: dict[str, str]
    samples: list[tuple[int, str]]


class Client:
    def __init__(self, settings: PrometheusSettings) -> None:
        if settings.url is None:
            raise InputError("no Prometheus URL is set: give --prometheus URL, or url under [prometheus]")
        self._settings, self._url = settings, base_url(settings.url)
        self._warned: set[str] = set()
        self.name = f"Prometheus at {shown_url(self._url).rstrip('/')}"
        # aiohttp is slow to import, and a replay of files does not need it.
        from streams.prometheus.transport import Transport

        self._transport = Transport(self.name, self._url, settings.auth, settings.tenant, settings.timeout_seconds)
        self.bytes_read = 0
        self.query_options = QueryOptions(self._url.query, sole_namespace(settings.match))
        # How far behind its clock the store takes its samples to be complete, as of the last `now_ms`.
        self.latency_ms = 0

    def now_ms(self) -> int:
        """Returns the current time on the store's clock, which is the clock of its samples."""
        try:
            result = self._query("time()", None, may_reword=False)
            # VictoriaMetrics gives a vector, whose value is set back by its -search.latencyOffset.
            sample = result[0]["value"] if isinstance(result[0], dict) else result
            now_ms, complete_ms = (round(float(seconds) * 1000) for seconds in sample)
            if not (0 <= now_ms <= MAX_TIME_MS and 0 <= complete_ms <= MAX_TIME_MS):
                raise ValueError
        except (LookupError, TypeError, ValueError, OverflowError):
            raise self._not_the_api() from None
        self.latency_ms = max(0, now_ms - complete_ms)
        return now_ms

    def metric_names(self) -> frozenset[str]:
        status, answer, body = self._ask("GET", "label/__name__/values", {})
        if status != 200 or answer.get("status") == "error":
            raise self._refusal(status, _error_of(answer), body)
        if answer.get("status") != "success" or not isinstance(names := answer.get("data") or [], list):
            raise self._not_the_api()
        return frozenset(map(str, names))

    def samples(self, selector: str, after_ms: int, until_ms: int) -> list[StoredSeries]:
        """Returns the samples later than `after_ms`, up to and including `until_ms`."""
        # Releases differ in whether a range includes its start, so ask for more and cut.
        found = self._series(f"{selector}[{until_ms - after_ms + 1}ms]", until_ms, after_ms)
        return [series for series in found if series.samples]

    def steps(self, expression: str, after_ms: int, until_ms: int, step_ms: int) -> list[StoredSeries]:
        """Returns the expression's values at each multiple of the step in the range."""
        # VictoriaMetrics counts steps from the start of the range, and Prometheus from the epoch.
        first_ms, last_ms = after_ms - after_ms % step_ms, until_ms - until_ms % step_ms
        if first_ms == last_ms:
            return []
        found = self._series(f"({expression})[{last_ms - first_ms}ms:{step_ms}ms]", last_ms, after_ms, may_reword=False)
        return [series for series in found if series.samples]

    def lately_seen(self, selector: str, span_ms: int, until_ms: int) -> list[StoredSeries]:
        """Returns the names and labels, without samples, of the series seen in the span before `until_ms`."""
        return self._series(f"last_over_time({selector}[{span_ms}ms])", until_ms, until_ms)

    def _series(self, query: str, until_ms: int, after_ms: int, may_reword: bool = True) -> list[StoredSeries]:
        found = []
        try:
            for entry in self._query(query, until_ms, may_reword):
                labels = {name: str(text) for name, text in entry["metric"].items()}
                timed = ((round(seconds * 1000), str(value)) for seconds, value in entry.get("values", ()))
                samples = [sample for sample in timed if after_ms < sample[0] <= until_ms]
                found.append(StoredSeries(labels.pop("__name__", ""), labels, samples))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise self._not_the_api() from None
        return found

    def _query(self, query: str, time_ms: int | None, may_reword: bool) -> Any:
        form = {"query": query, "timeout": f"{self._settings.timeout_seconds:.3f}"}
        if time_ms is not None:
            form["time"] = f"{time_ms / 1000:.3f}"
        answer = self._negotiate(form, may_reword)
        if answer.get("isPartial") is True:
            raise UnavailableError(
                f"{self.name} gave a partial answer, because some of its storage nodes are unavailable"
            )
        if not isinstance(answer.get("data"), dict) or "result" not in answer["data"]:
            raise self._not_the_api()
        if (warnings := answer.get("warnings")) and len(self._warned) < _MAX_WARNINGS:
            text = str(warnings)[:300]
            if text not in self._warned:
                self._warned.add(text)
                log.warning("%s may have left samples out: %s", self.name, text)
        return answer["data"]["result"] or []

    def _negotiate(self, form: dict[str, str], may_reword: bool) -> dict[str, Any]:
        query_options = self.query_options
        while True:
            status, answer, body = self._ask(query_options.method, "query", form | query_options.parameters)
            if status == 200 and answer.get("status") != "error":
                return answer
            error = _error_of(answer)
            if not query_options.adapt(status, error or _start_of(body)):
                raise self._refusal(status, error, body)
            if may_reword:
                raise SelectorRefusedError(f"{self.name} answered HTTP {status}")

    def _ask(self, method: str, endpoint: str, form: dict[str, str]) -> tuple[int, dict[str, Any], bytes]:
        in_url = self.query_options.scope | (form if method == "GET" else {})
        parameters = "&".join(filter(None, (self._url.raw_query_string, urlencode(in_url))))
        path = f"{self._url.raw_path.rstrip('/')}/api/v1/{endpoint}?{parameters}".removesuffix("?")
        status, body = self._transport.request(
            method, path, None if method == "GET" else urlencode(form), MAX_ANSWER_BYTES
        )
        self.bytes_read += len(body)
        try:
            answer = orjson.loads(body)
        except orjson.JSONDecodeError:
            answer = None
        return status, answer if isinstance(answer, dict) else {}, body

    def _refusal(self, status: int, error: str, body: bytes) -> InputError:
        # Only the API's own error is quoted: a proxy's page can repeat the request's headers.
        said = f"{self.name} answered HTTP {status}"
        if status in _HINTS:
            return InputError(f"{said}; {_HINTS[status]}")
        if 300 <= status < 400:
            return InputError(f"{said}, a redirect, which is not followed; check the URL and [prometheus.auth]")
        if status == 400 and NO_NAMESPACE in _start_of(body):
            return InputError(f"""{said}; OpenShift's per-project port needs --match 'namespace="PROJECT"'""")
        if is_too_long(status, error):
            return InputError(f"{said}, as the query is too long for it; shorten --match")
        said += f": {error[:300]!r}" if error else ""
        is_bad_query = _BAD_QUERY.search(error)
        is_limit = not is_bad_query and _LIMITS.search(error or _start_of(body))
        if status in (413, 504) or (status != 429 and is_limit):
            return QueryTooLargeError(said)
        if status == 429 or status >= 500:
            return UnavailableError(said)
        return InputError(f"{said}; check --match" if is_bad_query and self._settings.match else said)

    def _not_the_api(self) -> InputError:
        return InputError(f"{self.name} does not answer as the query API does; check the URL's port and path")


def _error_of(answer: dict[str, Any]) -> str:
    error = answer.get("error") or ""
    # Google's gateway has a form of its own.
    return _ECHO.sub("", str(error.get("message", "") if isinstance(error, dict) else error))


def _start_of(body: bytes) -> str:
    return body[:500].decode("latin-1")
