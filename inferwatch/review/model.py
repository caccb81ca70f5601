"""The review as `--json` and the API give it. Add fields, and rename none. What is not known is None."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from detectors.verdicts import Severity
from streams.notify.interventions import Intervention

GroupFields = dict[str, Any]


class Usage(Struct, kw_only=True):
    """The figures of one hour, or of all the hours of a group."""

    watched_minutes: float = 0
    requests: int | None = None
    prompt_tokens: int | None = None
    generation_tokens: int | None = None
    first_token_seconds: Annotated[float | None, Meta(description="The mean time to first token.")] = None
    token_gap_seconds: Annotated[float | None, Meta(description="The mean inter-token latency.")] = None
    objectives: Annotated[dict[str, float], Meta(description="The share that met each objective.")] = {}
    queued_minutes: Annotated[float | None, Meta(description="How long any pod had a request waiting.")] = None
    bottlenecks: Annotated[dict[str, float], Meta(description="Those minutes by bottleneck, the most first.")] = {}
    pod_hours: float | None = None
    idle_pod_hours: Annotated[float | None, Meta(description="The hours in which a pod served nothing.")] = None


class ReviewedHour(Usage, kw_only=True):
    start: datetime
    replicas: Annotated[int | None, Meta(description="The mean number of pods that answered.")] = None
    replicas_needed: Annotated[int | None, Meta(description="The most that the load needed.")] = None


class ReviewedGroup(Usage, kw_only=True):
    group: GroupFields
    id: str
    faults: int
    median_seconds_to_detect: int | None
    median_seconds_to_resolve: int | None
    requests_harmed: int | None
    hours: list[ReviewedHour]


class Fault(Struct, kw_only=True):
    """The rule, cause and summary are those of its first incident at its highest severity."""

    id: str
    group: GroupFields
    incident_ids: Annotated[list[str], Meta(description="The one that describes the fault comes first.")]
    rule: str
    cause: str
    severity: Severity
    summary: str
    pods: Annotated[list[str], Meta(description="The pods that had the fault. It is empty for a whole group's.")]
    node: str | None
    since: datetime
    resolved: datetime | None
    seconds_to_detect: Annotated[int | None, Meta(description="It is null if only a repeat was reported.")]
    seconds_to_resolve: Annotated[int | None, Meta(description="From `since` until its last incident ended.")]
    requests_harmed: Annotated[int | None, Meta(description="A lower bound. It is null if none was seen.")]
    interventions: list[Intervention]


class Offender(Struct):
    pod: str
    node: str | None
    group: GroupFields
    faults: int


class NodeOffender(Struct):
    node: str
    cluster: str | None
    faults: int


class Review(Struct, kw_only=True):
    schema: Literal[1] = 1
    since: datetime
    until: datetime
    faults: int
    median_seconds_to_detect: int | None
    median_seconds_to_resolve: int | None
    offenders: Annotated[list[Offender], Meta(description="The pod with the most faults comes first.")]
    nodes: list[NodeOffender]
    groups: list[ReviewedGroup]
    fault_list: Annotated[list[Fault], Meta(description="The newest comes first.")]
    gaps: Annotated[list[str], Meta(description="A sentence for each thing that the review could not see.")]
