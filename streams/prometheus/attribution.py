"""Finds the target that each stored series came from, and the labels that the target exposed it with."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from detectors.samples import MAX_ENGINES_PER_POD, MAX_TEXT_LENGTH, TargetKind
from streams.errors import InputError
from streams.prometheus.client import StoredSeries
from streams.prometheus.copies import ReplicaDeduplicator
from streams.prometheus.feeds import Feed, Instant
from streams.prometheus.queries import RUNNING, Address, Chunk, address_of, label_name
from streams.prometheus.selecting import quoted
from streams.scraping.grouping import CAP_LABEL, DYNAMO_TYPE_LABELS, IMAGE_LABEL, GroupLabels, PodId

log = logging.getLogger(__name__)

Labels = dict[str, str]
Key = tuple[tuple[str, str], ...]

_MAX_FEEDS = 50_000
_KINDS_BY_WEIGHT: tuple[TargetKind, ...] = ("other", "accelerator", "cluster", "router", "model")
# These labels distinguish two jobs, or the members of an HA pair, when there is no `up` series to compare with.
_SOURCE_LABELS = (
    *("job", "instance", "prometheus"),
    *("prometheus_replica", "replica", "__replica__", "rule_replica", "thanos_ruler_replica"),
)
_OTHER_SPELLINGS = {
    "namespace": ("k8s_namespace_name", "kubernetes_namespace"),
    "node": ("k8s_node_name", "kubernetes_node"),
    "cluster": ("k8s_cluster_name",),
}
_EXPORTED = "exported_"


class Attribution:
    def __init__(self, pod_labels: Sequence[str], groups: GroupLabels, kinds: Mapping[str, TargetKind]) -> None:
        self._pod_labels, self._groups, self._kinds = pod_labels, groups, kinds
        names = (*groups.cluster, *groups.namespace, *groups.model, *groups.role, *groups.node, *groups.extra)
        names += (*groups.revision, *groups.pass_on, IMAGE_LABEL, CAP_LABEL, *DYNAMO_TYPE_LABELS)
        self._spellings = {name: (name, label_name(name), *_OTHER_SPELLINGS.get(name, ())) for name in names}
        self.cluster_labels = [spelling for name in groups.cluster for spelling in self._spellings[name]]
        meaningful = {*_SOURCE_LABELS} - {"replica"} | {*pod_labels, *chain.from_iterable(self._spellings.values())}
        self._copies = ReplicaDeduplicator((*_SOURCE_LABELS, *self.cluster_labels), pod_labels, meaningful)
        self.feeds: dict[Key, Feed] = {}
        self._mixed_families: set[tuple[str | None, ...]] = set()

    @property
    def addresses(self) -> set[Address]:
        return {address_of(feed.target) for feed in self.feeds.values() if feed.target}

    def cluster_of(self, labels: Labels) -> str | None:
        return _first(labels, self.cluster_labels)

    def forget(self, feeds: set[Feed]) -> None:
        self.feeds = {key: feed for key, feed in self.feeds.items() if feed not in feeds}
        self._mixed_families &= self._families()

    def instants(self, chunk: Chunk) -> list[tuple[int, Feed, Instant]]:
        """Returns the chunk's samples grouped by feed and timestamp, in time order."""
        chunk = self._copies.once(Chunk(*map(_without_stale_markers, chunk)), [dict(key) for key in self.feeds])
        ups = {_key(up.labels): up for up in chunk.ups}
        targets: dict[Address, dict[Key, Labels]] = defaultdict(dict)
        for labels in (*(feed.target for feed in self.feeds.values()), *(up.labels for up in chunk.ups)):
            if labels:
                targets[address_of(labels)][_key(labels)] = labels
        owned = [(series, *self._owner(series, targets.get(address_of(series.labels), {}))) for series in chunk.series]
        for series, key, target in owned:
            if kind := self._kinds.get(series.name):
                self._meet(key, kind, series, target)
        ups |= self._adopt(chunk.neighbours)
        found: dict[Feed, dict[int, Instant]] = defaultdict(lambda: defaultdict(Instant))
        for series, key, target in owned:
            if feed := self.feeds.get(key):
                self._spread(series, feed, target or {}, found[feed])
        for key, up in ups.items():
            if feed := self.feeds.get(key):
                for time_ms, value in up.samples:
                    found[feed][time_ms].is_up = value != "0"
        timed = [(time_ms, feed, instant) for feed, of_feed in found.items() for time_ms, instant in of_feed.items()]
        return sorted(timed, key=lambda entry: entry[0])

    def _owner(self, series: StoredSeries, nearby: dict[Key, Labels]) -> tuple[Key, Labels | None]:
        """Returns the key of the feed that a series belongs to, and the labels of its target."""
        labels = series.labels
        # An exporter's pod and namespace labels name what it reports on, and can replace the labels of its target.
        is_exporter = series.name.startswith("kube_") or self._kinds.get(series.name) == "accelerator"
        if nearby:
            key = max(nearby, key=lambda key: sum(labels.get(name) == text for name, text in key))
            # A series that names a pod of its own has come through a collector, whose `up` is not the pod's.
            if is_exporter or all(labels.get(name) == nearby[key].get(name) for name in self._pod_labels):
                return key, nearby[key]
        names = (*_SOURCE_LABELS, *self.cluster_labels, *(() if is_exporter else self._pod_labels))
        whose = {name: labels[name] for name in names if name in labels}
        if not is_exporter:
            whose["namespace"] = _first(self._group_labels(labels), self._groups.namespace) or ""
        # The empty name keeps it apart from every target's key.
        return _key(whose | {"": "exporter" if is_exporter else ""}), None

    def _meet(self, key: Key, kind: TargetKind, series: StoredSeries, target: Labels | None) -> None:
        feed = self.feeds.get(key)
        if feed is None or _KINDS_BY_WEIGHT.index(kind) > _KINDS_BY_WEIGHT.index(feed.kind):
            labels = series.labels if kind == "model" else target or dict(key)
            if kind != "model" and target is None:
                labels = {"job": series.name} | labels
            feed = self._add(key, kind, labels, target)
        if kind == "model":
            exposed = _as_exposed(series.labels, target or {})
            model = exposed.get("model_name", "")[:MAX_TEXT_LENGTH]
            if model and self._groups.model and not feed.engines:
                # This puts the pod in its group even if it is down from the start.
                feed.labels[self._groups.model[0]] = model
            if len(feed.engines) < MAX_ENGINES_PER_POD:
                feed.engines.add((model, exposed.get("engine") or exposed.get("dp_rank") or "0"))

    def _add(self, key: Key, kind: TargetKind, labels: Labels, target: Labels | None) -> Feed:
        if len(self.feeds) >= _MAX_FEEDS:
            raise InputError(f"more than {_MAX_FEEDS:,} targets match; narrow them with --match")
        name = _first(labels, self._pod_labels) or (None if kind == "model" else labels.get("job"))
        if name is None:
            raise InputError(
                f"no label names the pod of series with the labels {', '.join(sorted(labels))[:300] or '(none)'}; "
                "set pod_labels under [prometheus], or leave those series out with --match"
            )
        grouping = self._group_labels(labels)
        pod = PodId(name, _first(grouping, self._groups.namespace), _first(grouping, self._groups.cluster))
        self.feeds[key] = Feed(pod, kind, grouping, target, labels.get("instance", ""))
        return self.feeds[key]

    def _adopt(self, neighbours: list[StoredSeries]) -> dict[Key, StoredSeries]:
        """Adds the targets that have never answered as model servers, if all similar targets that answer are model
        servers.
        """
        strangers = {key: up for up in neighbours if (key := _key(up.labels)) not in self.feeds}
        if not strangers:
            return {}
        families, pods = self._families(), {feed.pod.name for feed in self.feeds.values()}
        for key, up in list(strangers.items()):
            family, name = self._family(up.labels), _first(up.labels, self._pod_labels)
            if family not in families or name is None or name in pods:
                del strangers[key]
            elif family not in self._mixed_families and any(value != "0" for _, value in up.samples):
                self._mixed_families.add(family)
                log.warning(
                    "leaving out %s and similar targets in job %s, because it has no engine series", name, family[0]
                )
        adopted = {key: up for key, up in strangers.items() if self._family(up.labels) not in self._mixed_families}
        for key, up in adopted.items():
            self._add(key, "model", up.labels, up.labels)
        return adopted

    def _families(self) -> set[tuple[str | None, ...]]:
        return {self._family(feed.target) for feed in self.feeds.values() if feed.target and feed.engines}

    def _family(self, target: Labels) -> tuple[str | None, ...]:
        namespace = _first(self._group_labels(target), self._groups.namespace)
        return target.get("job"), namespace, self.cluster_of(target), target.get("container")

    def _group_labels(self, labels: Labels) -> Labels:
        return {name: text for name, spellings in self._spellings.items() if (text := _first(labels, spellings))}

    def _spread(self, series: StoredSeries, feed: Feed, target: Labels, instants: dict[int, Instant]) -> None:
        # kube-state-metrics may report on its own namespace or node.
        exposed = _as_exposed(series.labels, {} if feed.kind == "cluster" else target)
        text = _series_text(series.name, exposed)
        for time_ms, value in series.samples:
            instants[time_ms].values[text] = value
        if self._kinds.get(series.name) == feed.kind:
            for time_ms, value in series.samples:
                instants[time_ms].shows_kind = True
                instants[time_ms].is_busy |= series.name in RUNNING and value != "0"


def _without_stale_markers(found: list[StoredSeries]) -> list[StoredSeries]:
    """Removes stale markers. VictoriaMetrics and dumps end a series with a NaN, which would look like a scrape."""
    kept = []
    for series in found:
        samples = [sample for sample in series.samples if sample[1] != "NaN"]
        # A series from `Queries.recall` has no samples, and is kept.
        if samples or not series.samples:
            kept.append(StoredSeries(series.name, series.labels, samples))
    return kept


def _as_exposed(labels: Labels, target: Labels) -> Labels:
    """Returns the labels as the target exposed them, by undoing Prometheus's additions and `exported_` renames."""
    own = {name: text for name, text in labels.items() if target.get(name) != text or name == "model_name"}
    for name in [name for name in own if name.startswith(_EXPORTED)]:
        if name.removeprefix(_EXPORTED) in labels:
            own[name.removeprefix(_EXPORTED)] = own.pop(name)
    return own


def _series_text(metric: str, labels: Labels) -> str:
    names = (name if name.isidentifier() and name.isascii() else quoted(name) for name in labels)
    pairs = (f"{name}={quoted(text)}" for name, text in zip(names, labels.values(), strict=True))
    return f"{metric}{{{','.join(pairs)}}}"


def _key(labels: Labels) -> Key:
    return tuple(sorted(labels.items()))


def _first(labels: Labels, names: Sequence[str]) -> str | None:
    return next((labels[name][:MAX_TEXT_LENGTH] for name in names if labels.get(name)), None)
