"""One verdict on the rollout that is under way, for a deployment tool to act on."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from detectors import phrases
from detectors.rollout import Rollout
from detectors.rules import telemetry_gap
from detectors.status import PodStatus
from detectors.unjudged import why_unjudged
from inferwatch.console.store import ConsoleStore, WatchedGroup

Verdict = Literal["worse", "unknown", "too_early", "same", "better"]
# Among several groups, such as prefill and decode, the verdict that comes first here wins.
_ORDER: tuple[Verdict, ...] = ("worse", "unknown", "too_early", "same", "better")
_PASSING = ("same", "better")
_WORKING = ("serving", "busy", "idle")
_LONGEST_PAUSE_SECONDS = 180  # Longer than kernels take to compile.
_GAP = telemetry_gap.RULE.name


class RolloutQuery(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    namespace: str | None = None
    cluster: str | None = None
    role: str | None = None
    # If this is given, a verdict on any other revision does not count.
    revision: str | None = None


class RolloutAnswer(msgspec.Struct):
    verdict: Verdict
    reason: str
    baseline: str | None = None
    candidate: str | None = None

    @property
    def may_promote(self) -> bool:
        return self.verdict in _PASSING


def judge_rollout(store: ConsoleStore, query: RolloutQuery) -> RolloutAnswer:
    """Returns the verdict. Missing, stale or ambiguous data gives `unknown`, which neither promotes nor rolls back."""
    if problems := store.problems():
        return RolloutAnswer("unknown", problems[0])
    if not store.groups:
        return RolloutAnswer("unknown", "no group is known yet: inferwatch has just started, or no samples reach it")
    names = {key: name for key in ("namespace", "cluster", "role") if (name := getattr(query, key))} | {
        "model": query.model
    }
    groups = [each for each in store.groups.values() if names.items() <= each.status.group.items()]
    if not groups:
        return RolloutAnswer("unknown", f"no group has {phrases.listed([' '.join(pair) for pair in names.items()])}")
    if len({(each.key.namespace, each.key.cluster) for each in groups}) > 1:
        matches = phrases.listed(sorted(str(each.key) for each in groups))
        return RolloutAnswer("unknown", f"that is {matches}; say which by its namespace or cluster")
    answers = [answer for each in groups if (answer := _of_group(store, each, query.revision))]
    strays = [] if query.revision else [answer for each in groups if (answer := _of_stray(store, each, groups))]
    if strays:
        return strays[0]
    none_yet = f"no rollout{f' of the revision {query.revision}' if query.revision else ''} is under way"
    return min(answers, key=lambda each: _ORDER.index(each.verdict), default=RolloutAnswer("too_early", none_yet))


def _of_group(store: ConsoleStore, group: WatchedGroup, revision: str | None) -> RolloutAnswer | None:
    """Returns one group's verdict, or None if the group has no part in the rollout that is asked about."""
    status, rollout = group.status, group.status.rollout
    if store.is_stale(group):
        age = phrases.duration(store.age_ms(group) / 1000)
        return RolloutAnswer("unknown", f"{group.key} has had no samples for {age}")
    if gap := _gap_in(store, group):
        return RolloutAnswer("unknown", f"{group.key} has an open {_GAP}: {gap}")
    unjudged = why_unjudged(status)
    if unjudged and unjudged.state == "starting":
        return RolloutAnswer("too_early", f"{group.key} is not being checked for faults: {unjudged.reason}")
    if rollout is None or not _is_asked_about(rollout, revision):
        # For example, a role's pods are gone or its status failed, so its part in the rollout cannot be seen.
        if unjudged and not any(pod.running is not None for pod in status.pods):
            return RolloutAnswer("unknown", f"{group.key} is not being checked for faults: {unjudged.reason}")
        # This may be a role that is replaced all at once, or an earlier rollout. So it only delays promotion.
        if rollout and not revision and rollout.stage == "alone" and rollout.verdict not in _PASSING:
            return RolloutAnswer("too_early", f"in {group.key}, the replacement by {rollout.candidate} has not passed")
        return None
    verdict, reason = _verdict_on(store, group, rollout)
    return RolloutAnswer(verdict, f"in {group.key}, {reason}", rollout.baseline, rollout.candidate)


def _is_asked_about(rollout: Rollout, revision: str | None) -> bool:
    """Whether the query is about this rollout.

    Without a revision, a completed replacement does not count, because the caller may mean a newer revision that has
    not been seen yet.
    """
    if revision is None:
        return rollout.stage in ("beside", "reversed")
    return revision == rollout.candidate and (rollout.stage != "finished" or rollout.verdict == "worse")


def _verdict_on(store: ConsoleStore, group: WatchedGroup, rollout: Rollout) -> tuple[Verdict, str]:
    compared = rollout.verdict, f"{rollout.candidate} {phrases.VERDICTS[rollout.verdict]} {rollout.baseline}"
    if rollout.stage == "reversed":
        return "too_early", f"{rollout.candidate} is being rolled back to {rollout.baseline}"
    if rollout.verdict != "worse" and (by_faults := _by_faults(store, group, rollout.candidate)):
        return by_faults
    if rollout.verdict in _PASSING and not rollout.is_current:
        return "too_early", f"no pod that now runs {rollout.candidate} has been measured in the last minutes"
    return compared


def _gap_in(store: ConsoleStore, group: WatchedGroup) -> str | None:
    """Returns the summary of the group's open telemetry gap, from the alerts topic or else from the status."""
    for incident in store.open_incidents():
        if (incident.group_id, incident.data.rule, incident.data.pod) == (group.status.id, _GAP, None):
            return incident.data.summary
    rule = group.status.rules.get(_GAP)
    return rule.reason if rule and not all(map(store.incidents.get, rule.incident_ids)) else None


def _of_stray(store: ConsoleStore, group: WatchedGroup, of_model: Sequence[WatchedGroup]) -> RolloutAnswer | None:
    """Looks, by pod name, for a canary that is in another group because it serves another model name or none."""
    own = [pod for each in of_model for pod in each.status.pods]
    names, revisions = {pod.pod for pod in own}, {pod.revision for pod in own}
    workloads = {_workload_of(pod) for pod in group.status.pods}
    ages = [each.status.rollout.age_seconds for each in of_model if each.status.rollout]
    for other in store.groups.values() if ages else ():
        key, status = other.key, other.status
        if key.model == group.key.model or store.is_stale(other) or key.cluster != group.key.cluster:
            continue
        is_new = key.model is None or (status.watched_seconds or 0) <= max(ages)
        for pod in status.pods if key.namespace == group.key.namespace else ():
            has_arrived = is_new or (status.rollout is not None and status.rollout.candidate == pod.revision)
            is_other = pod.revision and pod.revision not in revisions and pod.pod not in names
            if has_arrived and is_other and pod.state != "terminating" and _workload_of(pod) in workloads:
                return RolloutAnswer(
                    "unknown", f"{pod.pod} runs the revision {pod.revision}, but is in {key} and not in {group.key}"
                )
    return None


def _workload_of(pod: PodStatus) -> str:
    """Returns a pod's workload. Kubernetes names a pod WORKLOAD-REVISION-SUFFIX or WORKLOAD-ORDINAL."""
    return pod.pod.rsplit("-", 1)[0].removesuffix(f"-{pod.revision}")


def _by_faults(store: ConsoleStore, group: WatchedGroup, candidate: str) -> tuple[Verdict, str] | None:
    """Judges the candidate by its open incidents, because comparing latency says nothing of a pod that has stopped."""
    pods = {pod.pod: pod for pod in group.status.pods if pod.revision == candidate and pod.state != "terminating"}
    faults = [
        (data, {data.pod} if data.pod else {*data.affected})
        for data in (each.data for each in store.open_incidents() if each.group_id == group.status.id)
        if data.severity != "info"
    ]
    own = [(data, named) for data, named in faults if not named.isdisjoint(pods)]
    shared = {data.rule for data, named in faults if not named <= pods.keys()}
    is_serving = any(pod.state in _WORKING for pod in pods.values())
    for data in (data for data, _ in own if data.rule not in shared):
        has_lasted = store.now_ms / 1000 - data.since.timestamp() >= _LONGEST_PAUSE_SECONDS
        # A large model may still be loading. The deployment tool's own deadline says when that has taken too long.
        has_stopped = has_lasted and not is_serving and data.cause != "never_answered"
        if data.severity == "critical" or has_stopped:
            return "worse", f"only {candidate} has an open {data.rule}: {data.summary}"
    if own:
        return "too_early", f"{candidate} has an open {own[0][0].rule}: {own[0][0].summary}"
    return None if is_serving else ("too_early", f"no pod of {candidate} is serving")
