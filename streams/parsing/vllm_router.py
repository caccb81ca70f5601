"""The metrics of vllm-router, which knows its workers by their URLs and names no model."""

import re

from streams.parsing.exposition import Series, lines_named
from streams.parsing.router import ModelCounts, RouterReading, series_by_name, totals_by

PREFIX = "vllm_router_"
_SUCCEEDED, _ERRORS = f"{PREFIX}requests_total", f"{PREFIX}request_errors_total"
_RETRIES, _EXHAUSTED = f"{PREFIX}retries_total", f"{PREFIX}retries_exhausted_total"
_ACTIVE, _HEALTH, _BREAKER = f"{PREFIX}active_workers", f"{PREFIX}worker_health", f"{PREFIX}cb_state"
_OF_WORKERS = (_HEALTH, _BREAKER, f"{PREFIX}processed_requests_total", f"{PREFIX}running_requests")
NAMES = (_SUCCEEDED, _ERRORS, _RETRIES, _EXHAUSTED, _ACTIVE, *_OF_WORKERS)
_LINES = lines_named(NAMES)

_BREAKER_OPEN = 1
# This is in effect a 4xx, which is the client's fault unless the pods' own status codes say otherwise.
_BAD_REQUEST = "non_retryable_error"
# This is counted for each attempt. If the last attempt fails too, the request also counts as exhausted.
_NO_WORKER = "no_available_workers"
# A data-parallel rank follows its server's URL, after an @.
_WORKER = re.compile(r"(?:\w+://)?(?:[^/]*@(?!\d+$))?([^/@]*)")


def read_vllm_router(body: str) -> RouterReading:
    found = series_by_name(body, _LINES)
    errors = totals_by("error_type", found[_ERRORS])
    if found[_RETRIES] or found[_EXHAUSTED]:
        errors.pop(_NO_WORKER, None)
    if found[_EXHAUSTED]:
        errors["retries_exhausted"] = _total(found[_EXHAUSTED])
    requests = _total(found[_SUCCEEDED]) + sum(errors.values())
    errors.pop(_BAD_REQUEST, None)
    workers = {_worker(series) for name in _OF_WORKERS for series in found[name]}
    unavailable = {_worker(series) for series in found[_HEALTH] if not series.value}
    unavailable |= {_worker(series) for series in found[_BREAKER] if series.value == _BREAKER_OPEN}
    addresses = {_address(worker) for worker in workers}
    ready = float(len({_address(worker) for worker in workers - unavailable}))
    # Older releases list a worker only once it has been sent a request or has changed its health.
    ready += max(0.0, _total(found[_ACTIVE]) - len(workers))
    return RouterReading(
        [ModelCounts("", "", requests, errors)],
        ready if found[_HEALTH] or _total(found[_ACTIVE]) else None,
        {address: {} for address in sorted(addresses)},
    )


def _total(several: list[Series]) -> float:
    return sum((series.value for series in several), 0.0)


def _worker(series: Series) -> str:
    return series.labels.get("worker", "")


def _address(worker: str) -> str:
    named = _WORKER.match(worker)
    return named[1] if named else worker
