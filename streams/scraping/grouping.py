"""Sorts one interval's scrapes into a round for each group."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pydantic import Field

from detectors.samples import (
    INFRASTRUCTURE,
    MAX_LABELS,
    MAX_TEXT_LENGTH,
    Departure,
    GroupKey,
    PodSample,
    Probe,
    Problem,
    Round,
    Scraper,
    TargetKind,
)
from detectors.scales import DAY_MS
from detectors.window.revisions import cache_tokens
from streams.parsing.reading import Reading
from streams.parsing.target_reader import for_kind
from streams.scraping.differences import Differences, PodSettings
from streams.scraping.earlier_run import KnownPod
from streams.scraping.enrichment import AuxiliaryScrape, Enricher
from streams.scraping.group_inference import GroupInference
from streams.scraping.reach import IsolationTracker
from streams.scraping.targets import UNLISTED, Listing, Name
from streams.validation import Section

# A detector drops rounds while it changes scrapers, so a departure is stated more than once.
_DEPARTURE_ROUNDS = 12
_DEPARTURE_MS = 60_000
# An empty group's rounds continue for longer than the detectors keep tracking its model.
_EMPTY_MS = DAY_MS + 3_600_000
_CAP_DIGITS = 6
# This label marks the placeholder target of a failing discovery source. Each such target is its own group.
DISCOVERY_LABEL = "__discovery__"
IMAGE_LABEL, CAP_LABEL = "image", "max_num_seqs"
# Discovery sets this label to the server's flags, without anything that may be a secret.
ARGUMENTS_LABEL = "__arguments__"
DYNAMO_TYPE_LABELS = ("nvidia.com/dynamo-sub-component-type", "nvidia.com/dynamo-component-type")

_Reason = Literal["removed", "identified", "regrouped"]


class GroupLabels(Section):
    """The target labels that each part of a group's key is read from. The first label that is present is used."""

    cluster: list[Name] = ["cluster"]
    namespace: list[Name] = ["exported_namespace", "namespace"]
    model: list[Name] = ["model", "model_name"]
    role: list[Name] = ["role", "llm-d.ai/role"]
    node: list[Name] = ["node"]
    revision: list[Name] = ["nvidia.com/dynamo-worker-hash", "pod-template-hash", "controller-revision-hash", "version"]
    extra: list[Name] = Field(default=[], max_length=16)
    # These labels are copied into findings, and do not split groups.
    pass_on: list[Name] = Field(default=[], max_length=MAX_LABELS)

    def pod_id(self, name: str, labels: Mapping[str, str]) -> "PodId":
        return PodId(name, _first(labels, self.namespace), _first(labels, self.cluster))


class PodId(NamedTuple):
    """A pod's identity. The name is not enough, because pods in different namespaces can share a name."""

    name: str
    namespace: str | None
    cluster: str | None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.cluster, self.namespace, self.name)))


class Scrape(NamedTuple):
    pod: str
    labels: Mapping[str, str]
    result: Reading | Problem
    kind: TargetKind | None = None
    listing: Listing = UNLISTED
    probes: Sequence[Probe] | None = None


class _GroupAssignment(NamedTuple):
    """The groups and node that follow from a pod's labels and models. They are cached because they seldom change."""

    basis: tuple[object, ...]
    groups: tuple[GroupKey, ...]
    by_labels: GroupKey
    node: str | None


@dataclass(slots=True)
class _Member:
    groups: tuple[GroupKey, ...]
    seen_in_sequence: int = 0
    has_answered: bool = False
    is_group_inferred: bool = False
    placing: _GroupAssignment | None = None
    kind: TargetKind | None = None
    # Set on a pod of an earlier run that this run's config no longer covers, until it turns out to be a target.
    is_retired: bool = False


class RoundBuilder:
    def __init__(self, labels: GroupLabels, scraper: Scraper, interval_ms: int) -> None:
        self._labels, self._scraper, self._interval_ms = labels, scraper, interval_ms
        self._enricher, self.inference = Enricher(), GroupInference()
        self._reach, self._differences = IsolationTracker(), Differences()
        self._members: dict[PodId, _Member] = {}
        self._departing: dict[tuple[GroupKey, str], tuple[Departure, int]] = {}
        # For each model that has lost a pod, the time of that loss. None until the next round is built.
        self._lost_at_ms: dict[GroupKey, int | None] = {}

    def pod_id(self, name: str, labels: Mapping[str, str]) -> PodId:
        return self._labels.pod_id(name, labels)

    def has_seen_answer(self, pod: PodId) -> bool:
        return pod in self._members and self._members[pod].has_answered

    def recall(self, pod: PodId, groups: tuple[GroupKey, ...]) -> None:
        """Assigns a pod that has not answered to the groups that an earlier run or a redundant scraper found for it."""
        if pod not in self._members or not self._members[pod].is_group_inferred:
            self._place(pod, groups, "regrouped")
            for group in (group for group in groups if group.model):
                self._reach.recall(group, pod.name, reached_at_ms=0)

    def resume(self, pod: KnownPod, is_retired: bool) -> None:
        """Restores a pod from the previous run. If it is no longer a target, it then departs like any other pod."""
        has_answered, is_retired = pod.reached_at_ms is not None, is_retired and not pod.is_removed
        self._members.setdefault(
            id_of(pod), _Member(pod.groups, has_answered=has_answered, kind=pod.kind, is_retired=is_retired)
        )
        if pod.reached_at_ms is not None:
            for group in pod.groups:
                self._reach.recall(group, pod.name, pod.reached_at_ms)

    def retire(self, pod: PodId, group: GroupKey) -> None:
        """Reports the departure of a pod that an earlier run had in this group."""
        if pod not in self._members:
            self._depart(group, pod, "removed")

    def remove(self, pod: PodId, is_retired: bool = False) -> None:
        """Reports a pod's departure.

        `is_retired` means that it was removed from our config and may still be serving.
        """
        if member := self._members.pop(pod, None):
            for group in member.groups:
                reason: _Reason = "identified" if is_discovery_group(group) else "removed"
                self._depart(group, pod, reason, is_retired or member.is_retired)

    def remove_all_but(self, expected: Container[PodId]) -> None:
        for pod in [pod for pod in self._members if pod not in expected]:
            self.remove(pod)

    def build(self, time_ms: int, sequence: int, scrapes: Iterable[Scrape]) -> list[Round]:
        samples: dict[GroupKey, list[PodSample]] = defaultdict(list)
        stated: dict[GroupKey, list[tuple[PodSample, PodSettings]]] = defaultdict(list)
        auxiliaries = []
        described: set[tuple[GroupKey, str]] = set()
        # Successful scrapes go first, as they help to group the failed ones. Sorting by name makes replays repeatable.
        for scrape in sorted(scrapes, key=lambda scrape: (isinstance(scrape.result, Problem), scrape.pod)):
            for group, sample in self._samples_of(scrape, sequence):
                sample.state, sample.terminating, sample.origin, sample.address = scrape.listing
                if self._labels.pass_on:
                    sample.labels = {n: text for n in self._labels.pass_on if (text := _first(scrape.labels, [n]))}
                if sample.kind == "model":
                    self._add_revision(sample, scrape, group, described)
                    _add_cap(sample, scrape.labels.get(CAP_LABEL, ""))
                    stated[group].append((sample, _stated(sample, scrape)))
                    if scrape.probes is not None:
                        sample.probes = [probe for probe in scrape.probes if probe.model == group.model]
                samples[group].append(sample)
                self._departing.pop((group, sample.pod), None)
                if isinstance(scrape.result, Reading) and sample.kind != "model":
                    auxiliaries.append(
                        AuxiliaryScrape(sample, group, _first(scrape.labels, self._labels.model), scrape.result)
                    )
        self._differences.add_to(stated)
        departed: dict[GroupKey, list[Departure]] = defaultdict(list)
        for (group, _), (departure, _) in self._departing.items():
            departed[group].append(departure)
        self._departing = {key: (said, left - 1) for key, (said, left) in self._departing.items() if left > 1}
        # A model's rounds continue after its last pod has gone, because only rounds advance the clock of its outage.
        lost = ((group, time_ms if at_ms is None else at_ms) for group, at_ms in self._lost_at_ms.items())
        self._lost_at_ms = {group: at for group, at in lost if group not in samples and time_ms - at <= _EMPTY_MS}
        if sequence % 1000 == 0:
            self._forget_before(sequence - DAY_MS // self._interval_ms)
        rounds = [
            Round(
                group,
                time_ms,
                self._interval_ms,
                self._scraper,
                sequence,
                sorted(samples[group], key=lambda sample: sample.pod),
                departed[group],
            )
            for group in sorted({*samples, *departed, *self._lost_at_ms}, key=repr)
        ]
        self._enricher.enrich(auxiliaries, rounds)
        isolation = self._reach.isolation(rounds)
        for round_ in rounds:
            round_.isolation = isolation
        return rounds

    def _add_revision(
        self, sample: PodSample, scrape: Scrape, group: GroupKey, described: set[tuple[GroupKey, str]]
    ) -> None:
        """Sets the pod's revision.

        Only a revision's first answering pod carries its image and config, to keep rounds small.
        """
        if isinstance(scrape.result, Reading) and scrape.result.cache_config:
            sample.cache_tokens = cache_tokens(scrape.result.cache_config)
        sample.revision = revision = _first(scrape.labels, self._labels.revision)
        if revision and isinstance(scrape.result, Reading) and (group, revision) not in described:
            described.add((group, revision))
            # The end of a long image name is kept, because that is where the tag or digest is.
            sample.image = scrape.labels.get(IMAGE_LABEL, "")[-MAX_TEXT_LENGTH:] or None
            sample.cache_config = scrape.result.cache_config

    def _samples_of(self, scrape: Scrape, sequence: int) -> list[tuple[GroupKey, PodSample]]:
        if isinstance(scrape.result, Problem):
            member, found = self._place_failure(scrape, scrape.result)
        else:
            member, found = self._place_answer(scrape, scrape.result)
        member.seen_in_sequence, member.is_retired = sequence, False
        return found

    def _place_failure(self, scrape: Scrape, problem: Problem) -> tuple[_Member, list[tuple[GroupKey, PodSample]]]:
        name, labels, kind = scrape.pod, scrape.labels, scrape.kind
        pod, node = self.pod_id(name, labels), _first(labels, self._labels.node)
        by_labels, inferred = self._group(labels, None, kind or "model"), None
        if pod not in self._members and not labels:
            # A recording may leave the labels off a failed scrape.
            pod = next((known for known in self._members if known.name == name), pod)
        known = self._members.get(pod)
        groups = known.groups if known else (by_labels,)
        if groups == (by_labels,) and not (known and known.has_answered):
            inferred = self.inference.guess(by_labels, labels)
            groups = inferred or groups
        kind = kind or (known and known.kind) or ("other" if groups[0].role == INFRASTRUCTURE else "model")
        member, problem = self._place(pod, groups, "regrouped"), for_kind(problem, kind)
        member.is_group_inferred |= inferred is not None
        member.kind = kind
        return member, [(group, PodSample(name, problem=problem, node=node, kind=kind)) for group in groups]

    def _place_answer(self, scrape: Scrape, reading: Reading) -> tuple[_Member, list[tuple[GroupKey, PodSample]]]:
        name, labels, kind = scrape.pod, scrape.labels, reading.kind
        pod, models = self.pod_id(name, labels), reading.models or {None: PodSample(name)}
        member, basis = self._members.get(pod), (labels, scrape.kind, kind, reading.role, *models)
        placing = member.placing if member else None
        if placing is None or placing.basis != basis:
            groups = tuple(self._group(labels, model, kind, reading.role) for model in models)
            by_labels = self._group(labels, None, scrape.kind or "model")
            placing = _GroupAssignment(basis, groups, by_labels, _first(labels, self._labels.node))
        self.inference.learn(placing.by_labels, labels, placing.groups)
        member = self._place(pod, placing.groups, "removed" if member and member.has_answered else "identified")
        member.placing, member.kind, member.has_answered = placing, kind, True
        return member, [
            (
                group,
                replace(
                    sample,
                    pod=name,
                    node=placing.node,
                    kind=kind,
                    watched=reading.watched,
                    watched_counts=reading.watched_counts,
                ),
            )
            for group, sample in zip(placing.groups, models.values(), strict=True)
        ]

    def _place(self, pod: PodId, groups: tuple[GroupKey, ...], reason: _Reason) -> _Member:
        member = self._members.setdefault(pod, _Member(groups))
        if member.groups != groups:
            for group in set(member.groups) - set(groups):
                # A pod that serves the same model under new labels has only changed groups.
                is_retired = reason == "removed" and any(each.model == group.model for each in groups)
                left: _Reason = "identified" if group.model is None and reason == "removed" else reason
                self._depart(group, pod, left, is_retired)
            member.groups = groups
        return member

    def _depart(self, group: GroupKey, pod: PodId, reason: _Reason, is_retired: bool = False) -> None:
        rounds = max(_DEPARTURE_ROUNDS, _DEPARTURE_MS // self._interval_ms)
        self._departing[group, pod.name] = Departure(pod.name, reason, is_retired), rounds
        if group.model and reason == "removed" and not is_retired:
            self._lost_at_ms[group] = None

    def _group(
        self, labels: Mapping[str, str], model: str | None, kind: TargetKind, role: str | None = None
    ) -> GroupKey:
        names = self._labels
        if source := labels.get(DISCOVERY_LABEL):
            return GroupKey(None, None, INFRASTRUCTURE, _first(labels, names.cluster), (("discovery", source),))
        if kind != "model":
            return GroupKey(None, _first(labels, names.namespace), INFRASTRUCTURE, _first(labels, names.cluster))
        # Dynamo's other types, such as "worker", name no role.
        of_dynamo = next((text for text in map(labels.get, DYNAMO_TYPE_LABELS) if text in ("prefill", "decode")), None)
        return GroupKey(
            model=model or _first(labels, names.model),
            namespace=_first(labels, names.namespace),
            role=_first(labels, names.role) or of_dynamo or role,
            cluster=_first(labels, names.cluster),
            labels=tuple((name, labels[name]) for name in sorted(names.extra) if labels.get(name)),
        )

    def _forget_before(self, sequence: int) -> None:
        self._members = {pod: known for pod, known in self._members.items() if known.seen_in_sequence >= sequence}


def _add_cap(sample: PodSample, stated: str) -> None:
    if stated.isascii() and stated.isdecimal() and len(stated) <= _CAP_DIGITS and int(stated):
        sample.engines = [replace(each, max_running=each.max_running or float(stated)) for each in sample.engines]


def _stated(sample: PodSample, scrape: Scrape) -> PodSettings:
    return PodSettings(
        scrape.labels.get(IMAGE_LABEL),
        sample.engines[0].max_running if sample.engines else None,
        scrape.result.cache_config if isinstance(scrape.result, Reading) else None,
        scrape.labels.get(ARGUMENTS_LABEL),
    )


def id_of(pod: KnownPod) -> PodId:
    return PodId(pod.name, pod.groups[0].namespace, pod.groups[0].cluster)


def is_discovery_group(group: GroupKey) -> bool:
    return group.role == INFRASTRUCTURE and "discovery" in dict(group.labels)


def _first(labels: Mapping[str, str], names: list[str]) -> str | None:
    for name in names:
        if text := labels.get(name):
            return text
    return None
