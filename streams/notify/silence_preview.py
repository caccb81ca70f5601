"""What a silence would cover, so that nobody learns from the pager that it covered nothing."""

import time
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from detectors.phrases import counted, listed
from detectors.status import Status
from streams.notify.notice import Data, Group
from streams.notify.silence import Match, Silence, SilenceRequest, concerns, left_uncovered

_MAX_NAMED = 5
_MAX_PARTLY_DESCRIBED = 3


class Preview(msgspec.Struct, frozen=True):
    """What a match covers at present. A silence also covers what matches later, while it lasts."""

    covered: Annotated[list[str], Meta(description="The ids of the open incidents that it would silence.")]
    partly_covered: Annotated[list[str], Meta(description="The open incidents that also concern other pods.")]
    pods: Annotated[list[str], Meta(description="The watched pods that it matches.")]
    warnings: Annotated[list[str], Meta(description="Sentences on why it may silence less than was meant.")]
    summary: Annotated[list[str], Meta(description="Sentences on what it matches.")]


def preview_of(
    match: Match, incidents: Iterable[Data], statuses: Sequence[Status], active: Sequence[Silence]
) -> Preview:
    """Previews the match against the open `incidents`. The silences in `active` may cover pods that it leaves out."""
    match, silences = match.as_typed(), [each for each in active if each.kind == "silence"]
    rests = [(data, left_uncovered(silences, match, data)) for data in incidents if concerns(match, data)]
    covered, partly = [data for data, rest in rests if not rest], [(data, rest) for data, rest in rests if rest]
    pods = [] if match.incident_id else _pods_of(match, statuses)
    summary, warnings = [], [_describe_part(data, rest) for data, rest in partly[:_MAX_PARTLY_DESCRIBED]]
    if more := partly[_MAX_PARTLY_DESCRIBED:]:
        warnings.append(f"It also covers only a part of {counted(len(more), 'other incident')}.")
    if covered:
        names = listed([_name(each) for each in covered], _MAX_NAMED)
        summary.append(f"It covers {counted(len(covered), 'open incident')}: {names}.")
    elif pods and not partly:
        summary.append("It covers no incident that is open now.")
    if pods:
        summary.append(f"It matches {counted(len(pods), 'pod')}: {listed(pods, _MAX_NAMED)}.")
    elif not rests:
        warnings.append(_describe_nothing(match, statuses))
    return Preview(
        [each.incident_id for each in covered], [each.incident_id for each, _ in partly], pods, warnings, summary
    )


def as_of_start(preview: Preview, asked: SilenceRequest) -> Preview:
    """Adds that a scheduled silence holds nothing back yet. Raises InputError for a start that would be refused."""
    if (start := asked.later_start(time.time())) is None:
        return preview
    note = f"It silences nothing until {start:%F %T} UTC, and this preview shows what it would match now."
    return msgspec.structs.replace(preview, summary=[note, *preview.summary])


def _pods_of(match: Match, statuses: Sequence[Status]) -> list[str]:
    groups = ((msgspec.convert(each.group, Group), each.pods) for each in statuses)
    return sorted(
        pod.pod
        for group, pods in groups
        if match.fits_group(group) and match.labels.items() <= group.labels.items()
        for pod in pods
        if match.holds((pod.pod, pod.node))
    )


def _name(data: Data) -> str:
    return f"{data.rule} on {data.pod}" if data.pod else f"{data.rule} in {data.group}".removesuffix(" in ")


def _describe_part(data: Data, rest: Sequence[str]) -> str:
    return (
        f"It covers only a part of {_name(data)}, so that incident is not silenced. "
        f"Silence {listed(rest, _MAX_NAMED)} too, or the incident itself."
    )


def _describe_nothing(match: Match, statuses: Sequence[Status]) -> str:
    """Explains a match that fits nothing. A status lacks its pods' labels, and some pods of a large group."""
    if match.incident_id:
        return "It matches nothing: no open incident fits it."
    if not statuses:
        return "It matches no open incident, and no pods are known yet to compare it with."
    if match.labels:
        return "It matches no open incident. The labels of pods that have no incident cannot be checked."
    if unlisted := sum(each.pods_left_out for each in statuses if match.fits_group(msgspec.convert(each.group, Group))):
        return f"It matches no open incident and no listed pod. {counted(unlisted, 'pod')} could not be checked."
    return "It matches nothing: no open incident and no watched pod fits it. Check the names."
