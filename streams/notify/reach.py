"""How bad a page is and how far its fault reaches, so that a later event can be recognized as worse news."""

from collections.abc import Sequence
from enum import IntEnum

import msgspec

from detectors.verdicts import SEVERITIES, Severity
from streams.notify.notice import Data, Notice

# After this long at a lower level, whoever handled the worst of a fault has stopped watching for its return.
_FORGET_PEAK_SECONDS = 900


class Extent(IntEnum):
    """How much of its group an incident is known to affect. The numbers are stored."""

    # With a common cause, such as a scraper that reaches nothing, the pods themselves may be well.
    UNKNOWN = 0
    ONE = 1
    # Several pods, or several engines of one pod.
    SEVERAL = 2
    GROUP = 3
    # No pod of the group serves.
    OUTAGE = 4


class Reach(msgspec.Struct, frozen=True):
    """A summary of the most severe incidents of a page. It is part of the stored ledger."""

    severity: Severity
    # The extent of the widest incident.
    extent: Extent
    pods: int
    outages: int
    # The number of distinct faults among the incidents.
    incidents: int

    def exceeds(self, other: "Reach") -> bool:
        if self.severity != other.severity:
            return SEVERITIES.index(self.severity) > SEVERITIES.index(other.severity)
        # A group that counted once has not got worse when only several of its pods are still affected.
        has_receded = self.extent < other.extent >= Extent.GROUP and other.incidents == self.incidents == 1
        has_more = self.pods > other.pods or self.outages > other.outages
        return self.extent > other.extent or (has_more and not has_receded)

    def joined(self, other: "Reach") -> "Reach":
        """Returns the worst of both. The count of incidents comes from `other`, which is the later."""
        if self.severity != other.severity:
            return self if self.exceeds(other) else other
        extent, outages = max(self.extent, other.extent), max(self.outages, other.outages)
        return Reach(self.severity, extent, max(self.pods, other.pods), outages, other.incidents)


class Peak(msgspec.Struct, frozen=True):
    """The worst that a fault has been lately. It is part of the stored ledger."""

    worst: Reach
    latest: Reach
    receded_at_seconds: float | None = None

    def at(self, time_seconds: float) -> Reach:
        receded_at = self.receded_at_seconds
        is_forgotten = receded_at is not None and time_seconds - receded_at > _FORGET_PEAK_SECONDS
        return self.latest if is_forgotten else self.worst

    def after(self, reach: Reach, time_seconds: float) -> "Peak":
        before = self.at(time_seconds)
        if (worst := before.joined(reach)) == reach:
            return Peak(reach, reach)
        return Peak(worst, reach, time_seconds if before == self.latest else self.receded_at_seconds)


def reach_of(incidents: Sequence[Data]) -> Reach:
    severity = max((each.severity for each in incidents), key=SEVERITIES.index)
    worst = [(each, _extent_of(each)) for each in incidents if each.severity == severity]
    # A queue that the whole group has does not spread when another rule reports it on one of the pods.
    queues = {(each.fault, each.bottleneck) for each, extent in worst if each.bottleneck and extent >= Extent.GROUP}
    counted = [pair for pair in worst if pair[1] >= Extent.GROUP or (pair[0].fault, pair[0].bottleneck) not in queues]
    pods = {(str(each.group), pod) for each, extent in counted for pod in _pods_of(each, extent)}
    outages = {str(each.group) for each, extent in worst if extent == Extent.OUTAGE}
    faults = {each.fault for each, _ in worst}
    return Reach(severity, max(extent for _, extent in worst), len(pods), len(outages), len(faults))


def turns_worse(notice: Notice, earlier: Sequence[Notice]) -> bool:
    """Whether an event is worse than the recent peak of its incident, whose earlier events are given in order."""
    peak = Peak(first := reach_of([earlier[0].data]), first)
    for each in earlier[1:]:
        peak = peak.after(reach_of([each.data]), each.happened_at_seconds)
    return reach_of([notice.data]).exceeds(peak.at(notice.happened_at_seconds))


def _extent_of(data: Data) -> Extent:
    if data.common_cause:
        return Extent.UNKNOWN
    if data.pod:
        return Extent.SEVERAL if data.scope == "pod" and "engines_affected" in data.evidence else Extent.ONE
    if data.scope == "group" and data.peers and not data.peers.serving:
        return Extent.OUTAGE
    if len(data.affected) == 1:
        return Extent.ONE
    # Findings of the first release have no `peers`.
    total = data.peers.total if data.peers else data.evidence.get("pods")
    is_whole = not data.affected or (total is not None and len(data.affected) >= total)
    return Extent.GROUP if is_whole else Extent.SEVERAL


def _pods_of(data: Data, extent: Extent) -> Sequence[str | None]:
    """Returns the pods to count. A whole group counts once, because adding replicas does not spread its fault."""
    return data.affected if extent in (Extent.ONE, Extent.SEVERAL) and not data.pod else [data.pod]
