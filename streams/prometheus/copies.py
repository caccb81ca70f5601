"""Takes each series once, where a store has spread a target's series over replicas that each add their own label.

Thanos Receive places every series by itself, on one to three receivers. The label may be `replica`, which an HA pair
uses too. Their times tell them apart: receivers hold parts of the same scrapes, and each of a pair makes its own.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from streams.prometheus.client import StoredSeries
from streams.prometheus.queries import Address, Chunk, address_of

Labels = dict[str, str]
# The labels that identify the source of a scrape, apart from the label being tested.
Origin = tuple[str | None, ...]

_RECEIVER_LABEL = re.compile(r"(?:thanos_)?receiver?_(?:replica|instance|pod)")
_MAX_SUSPECTS = 8
# At most this many `up` series of one address are compared, which bounds the search if many targets share it.
_MAX_COMPARED_UPS = 16


class ReplicaDeduplicator:
    def __init__(self, origin_labels: Sequence[str], pod_labels: Sequence[str], meaningful: Collection[str]) -> None:
        """A label in `meaningful` is never treated as a receiver's label."""
        self._origin_labels, self._pod_labels, self._meaningful = origin_labels, pod_labels, meaningful
        self._suspects = [] if "replica" in meaningful else ["replica"]

    def once(self, chunk: Chunk, known: Collection[Labels]) -> Chunk:
        """Returns the chunk with one copy of each series.

        `known` has the existing feeds' labels, which are preferred.
        """
        present = {name for part in chunk for series in part for name in series.labels}
        if plain := {name for name in present if _RECEIVER_LABEL.fullmatch(name) and name not in self._meaningful}:
            chunk = Chunk(*(_merged((each, _without(each.labels, plain)) for each in part) for part in chunk))
        self._suspect(chunk.ups)
        for label in self._suspects:
            if label in present:
                chunk = self._gathered(chunk, label, known)
        return chunk

    def _suspect(self, ups: list[StoredSeries]) -> None:
        """Looks for labels that a receiver may have added.

        Such a label is the only difference between two copies of `up`.
        """
        by_address: dict[Address, list[StoredSeries]] = defaultdict(list)
        for up in ups:
            by_address[address_of(up.labels)].append(up)
        names = {name for up in ups for name in up.labels if name.endswith("_replica")}
        for nearby in by_address.values():
            for one, other in combinations(nearby[:_MAX_COMPARED_UPS], 2):
                differing = {name for name, _ in one.labels.items() ^ other.labels.items()}
                if len(differing) == 1 and _coincide(set(one.samples), set(other.samples)):
                    names |= differing
        self._suspects += sorted(name for name in names if name not in self._meaningful and name not in self._suspects)
        del self._suspects[_MAX_SUSPECTS:]

    def _gathered(self, chunk: Chunk, label: str, known: Collection[Labels]) -> Chunk:
        """Gives the label a single value on all series that came from the same scrapes, and merges them."""
        times_ms: dict[Origin, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for series in (*chunk.series, *chunk.ups):
            of_holder = times_ms[self._origin(series.labels, label)][series.labels.get(label, "")]
            of_holder.update(time_ms for time_ms, _ in series.samples)
        with_up, with_feed = self._holders((up.labels for up in chunk.ups), label), self._holders(known, label)
        leaders: dict[tuple[Origin, str], str] = {}
        for origin, by_holder in times_ms.items():
            # A label that the store adds is on `up` too. This label is not, so it is the target's own and must be kept.
            if with_up[origin] == {""}:
                continue
            for holders in _sharing_scrapes(by_holder):
                # A failed scrape leaves only `up`, so only a replica that holds `up` can represent the target.
                able = holders & with_up[origin] or holders
                leader = min(able & with_feed[origin] or able)
                leaders |= {(origin, holder): leader for holder in holders - {leader}}
        if not leaders:
            return chunk

        def led(labels: Labels) -> Labels:
            leader = leaders.get((self._origin(labels, label), labels.get(label, "")))
            if leader is None:
                return labels
            return labels | {label: leader} if leader else _without(labels, {label})

        # The series are sorted by replica, so that an HA pair with equal timestamps gives one member's values and not a
        # blend.
        parts = (sorted(part, key=lambda series: series.labels.get(label, "")) for part in chunk)
        return Chunk(*(_merged((series, led(series.labels)) for series in part) for part in parts))

    def _holders(self, labelled: Iterable[Labels], label: str) -> dict[Origin, set[str]]:
        found: dict[Origin, set[str]] = defaultdict(set)
        for labels in labelled:
            found[self._origin(labels, label)].add(labels.get(label, ""))
        return found

    def _origin(self, labels: Labels, but: str) -> Origin:
        names = self._origin_labels if "instance" in labels else (*self._origin_labels, *self._pod_labels)
        return tuple(labels.get(name) for name in names if name != but)


def _sharing_scrapes(times_ms: dict[str, set[int]]) -> list[set[str]]:
    groups: list[tuple[set[str], set[int]]] = []
    # The replica with the most samples goes first, since it links a receiver that has left to one that has joined.
    for holder, own_ms in sorted(times_ms.items(), key=lambda entry: (-len(entry[1]), entry[0])):
        if group := next((group for group in groups if _coincide(own_ms, group[1])), None):
            group[0].add(holder)
            group[1].update(own_ms)
        else:
            groups.append(({holder}, set(own_ms)))
    return [holders for holders, _ in groups]


def _coincide(one: Collection[object], other: Collection[object]) -> bool:
    """Whether most items are shared. The members of an HA pair may share a few timestamps by coincidence."""
    return 2 * sum(each in other for each in one) > min(len(one), len(other))


def _without(labels: Labels, names: Collection[str]) -> Labels:
    return {name: text for name, text in labels.items() if name not in names}


def _merged(relabelled: Iterable[tuple[StoredSeries, Labels]]) -> list[StoredSeries]:
    """Merges the copies of each series. Each fills the others' gaps, as a write need not reach every receiver."""
    found: dict[tuple[str, frozenset[tuple[str, str]]], tuple[Labels, dict[int, str]]] = {}
    for series, labels in relabelled:
        _, values = found.setdefault((series.name, frozenset(labels.items())), (labels, {}))
        for time_ms, value in series.samples:
            # If either member of an HA pair reached the target, it was up.
            if time_ms not in values or (series.name == "up" and value != "0"):
                values[time_ms] = value
    return [StoredSeries(name, labels, sorted(values.items())) for (name, _), (labels, values) in found.items()]
