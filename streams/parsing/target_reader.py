"""Reads a body as whatever kind of target it is."""

from collections.abc import Sequence
from functools import partial

from detectors.rules.threshold import Threshold
from detectors.samples import Problem, Round, TargetKind
from streams.parsing import accelerators, cluster, endpoint_picker, ports, vllm_router
from streams.parsing.cache_config import read_cache_config
from streams.parsing.exposition import ExpositionError, check_counts, lines_named, select_series
from streams.parsing.reading import Reading, read_body
from streams.parsing.watched import held_by, matching, read_watched

_LARGE_BODY_CHARS = 500_000
# A body that is only searched for a few series may have this many times the lines, as kube-state-metrics needs.
_SEARCHED_ALLOWANCE = 10
_MISSING: dict[TargetKind, Problem] = {
    "router": Problem("no_expected_series", "it has none of the series of an endpoint picker or of vllm-router"),
    "cluster": Problem("no_expected_series", "it has no node or pod series of kube-state-metrics"),
    "accelerator": Problem("no_card_series", "it has none of the series of a GPU exporter"),
    "other": Problem("no_expected_series", "it has none of the series that [thresholds] name"),
}


def for_kind(problem: Problem, kind: TargetKind) -> Problem:
    """Rewords a lack of engine series for a target that is known not to be a model server."""
    return _MISSING.get(kind, problem) if problem.kind == "no_engine_series" else problem


class TargetReader:
    def __init__(self, thresholds: Sequence[Threshold], card_resources: Sequence[str]) -> None:
        self._thresholds = [each for each in thresholds if each.enabled]
        self._lines = lines_named(sorted({name for each in self._thresholds for name in each.series_names}))
        self._cluster = cluster.ClusterReader(card_resources)

    def read(self, body: str, kind: TargetKind | None) -> Reading | Problem:
        """Reads one body. If `kind` is None, the kind of target is inferred from the series."""
        try:
            if body.startswith(ports.NEXT_PORT):
                check_counts(body)
                reading = ports.read_ports(body, lambda part: self._read_kind(part, kind))
            else:
                reading = self._read_kind(body, kind)
            if isinstance(reading, Reading) and reading.kind == "model":
                reading.cache_config = read_cache_config(body)
            if self._thresholds:
                reading = self._with_watched(reading, body, kind)
        except ExpositionError as error:
            return Problem("invalid_metrics", str(error))
        return for_kind(reading, kind or "model") if isinstance(reading, Problem) else reading

    def _with_watched(self, reading: Reading | Problem, body: str, kind: TargetKind | None) -> Reading | Problem:
        values, counts = read_watched(self._thresholds, partial(matching, list(select_series(body, self._lines))))
        if values or counts:
            # A model server whose metrics are off must not look healthy just because it has some other series.
            if isinstance(reading, Problem) and reading.kind == "no_engine_series" and kind == "other":
                reading = Reading(kind="other")
            if isinstance(reading, Reading):
                reading.watched, reading.watched_counts = values or None, counts or None
        return reading

    def _read_kind(self, body: str, kind: TargetKind | None) -> Reading | Problem:
        # The hundreds of thousands of lines of kube-state-metrics are kept from the engines' parser.
        is_other = kind not in (None, "model") or (len(body) > _LARGE_BODY_CHARS and _has_series(body, cluster.MARKERS))
        check_counts(body, _SEARCHED_ALLOWANCE if is_other else 1)
        reading = Problem("no_engine_series", "") if is_other else read_body(body)
        if isinstance(reading, Reading) or reading.kind != "no_engine_series":
            return reading
        if kind in (None, "cluster") and _has_series(body, cluster.MARKERS):
            return Reading(kind="cluster", cluster=self._cluster.read(body))
        if kind in (None, "router") and _has_series(body, endpoint_picker.PREFIXES):
            return Reading(kind="router", router=endpoint_picker.read_picker(body))
        if kind in (None, "router") and _has_series(body, (vllm_router.PREFIX,)):
            return Reading(kind="router", router=vllm_router.read_vllm_router(body))
        if kind in (None, "accelerator") and (gpus := accelerators.read_gpus(body)):
            return Reading(kind="accelerator", cards=gpus)
        return reading

    def watch_signals(self, round_: Round) -> None:
        """Fills in the threshold rules' values from the signals, for a round that was recorded without these
        thresholds.
        """
        for pod in round_.pods if self._thresholds else ():
            values, counts = read_watched(self._thresholds, partial(held_by, round_.group.model, pod))
            pod.watched = (pod.watched or {}) | values or None
            pod.watched_counts = (pod.watched_counts or {}) | counts or None


def _has_series(body: str, starts: tuple[str, ...]) -> bool:
    return body.startswith(starts) or any(f"\n{start}" in body for start in starts)
