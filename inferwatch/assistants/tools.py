"""The tools. Their docstrings and annotations are what an assistant is told of them."""

from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

import msgspec
from pydantic import Field

from detectors import phrases
from detectors.unjudged import why_unjudged
from inferwatch.assistants.answers import MAX_ANSWER_LENGTH, answer_of
from inferwatch.console.api import Group, Incident
from inferwatch.console.runbooks import OF_OWN_RULES, runbooks
from inferwatch.review.model import Review, ReviewedGroup
from inferwatch.review.week import week_of
from inferwatch.review.words import name_of
from streams.errors import InputError

Model = Annotated[str | None, Field(description="Only this model.")]
Time = Annotated[str | None, Field(description="RFC 3339, or how long ago, such as 3h or 7d.")]
_LISTED_INCIDENTS = 500
_OF_FINDING = (
    *("engine", "affected", "confidence", "bottleneck", "evidence", "likely_causes", "recommendations", "action"),
    *("related", "labels"),
)


class Tools:
    def __init__(self, get: Callable[[str, Any], Any]) -> None:
        """`get` takes a route of the console's API and the type of its answer."""
        self._get = get

    @property
    def all(self) -> tuple[Callable[..., str], ...]:
        return (
            *(self.list_groups, self.get_group, self.list_incidents, self.get_incident),
            *(self.get_review, self.get_runbook),
        )

    def list_groups(self, model: Model = None) -> str:
        """Lists the groups, each of which is a model's replicas, with those in trouble first."""
        groups: list[Group] = self._get("/groups", list[Group])
        if not (rows := [_group_row(each) for each in groups if model in (None, each.group["model"])]):
            raise InputError(f"no group {'of that model ' if groups else ''}is being watched, so nothing is known")
        return answer_of({"groups": sorted(rows, key=lambda row: (not row["firing"], not row["not_judged"]))})

    def get_group(self, group_id: Annotated[str, Field(description="An id from list_groups.")]) -> str:
        """Gives one group's load, capacity, objectives, rollout and pods, and each rule that is not ok."""
        group: Group = self._get(f"/groups/{_escaped(group_id)}", Group)
        rules = [
            {"rule": name, "state": rule.state, "reason": rule.reason}
            for state in ("firing", "pending", "inhibited", "no_data", "warming_up")
            for name, rule in group.rules.items()
            if rule.state == state
        ]
        details = {name: getattr(group, name) for name in ("load", "capacity", "objectives", "rollout", "pods")}
        return answer_of(_group_row(group) | details | {"rules_not_ok": rules})

    def list_incidents(
        self,
        state: Literal["open", "resolved"] | None = None,
        model: Model = None,
        pod: str | None = None,
        node: str | None = None,
        since: Time = None,
        until: Time = None,
    ) -> str:
        """Lists incidents: the open ones first, then the newest. Those with the same fault_id are one fault."""
        query = _query(state=state, model=model, pod=pod, node=node, since=since, until=until, limit=_LISTED_INCIDENTS)
        found: list[Incident] = self._get(f"/incidents?{query}", list[Incident])
        if model and not found and all(each.group["model"] != model for each in self._get("/groups", list[Group])):
            raise InputError("no group of that model is being watched, and no incident of it is known; see list_groups")
        note = f"There may be more than these {len(found)}." if len(found) == _LISTED_INCIDENTS else None
        return answer_of({"incidents": [_incident_row(each) for each in found], "note": note})

    def get_incident(self, incident_id: Annotated[str, Field(description="An id from list_incidents.")]) -> str:
        """Gives one incident's evidence, likely causes, advice and history, and what people did about it."""
        incident: Incident = self._get(f"/incidents/{_escaped(incident_id)}", Incident)
        events = [(event["time"], event["data"]) for event in incident.events]
        as_of, finding = next((each for each in reversed(events) if each[1]["status"] != "resolved"), events[-1])
        details = {name: finding.get(name) for name in _OF_FINDING} | {"figures_as_of": as_of}
        if incident.state != "open" or incident.stale:  # An old action must not be taken for a current one.
            del details["action"]
        history = [{"time": time, "status": data["status"], "summary": data["summary"]} for time, data in events]
        return answer_of(_incident_row(incident) | details | {"history": history, "people": incident.interventions})

    def get_review(self, since: Time = None, until: Time = None, model: Model = None) -> str:
        """Reviews a range, by default a week: faults, repeat offenders, and each group's queues and idle capacity."""
        review: Review = self._get(f"/review?{_query(since=since, until=until, model=model)}", Review)
        fields = msgspec.structs.asdict(review)
        faults = [
            {"group": name_of(each.group), "incident_id": each.incident_ids[0]}
            | {name: getattr(each, name) for name in ("rule", "severity", "pods", "since", "seconds_to_resolve")}
            for each in review.fault_list
        ]
        return answer_of(fields | {"groups": [_reviewed(each) for each in review.groups], "fault_list": faults})

    def get_runbook(self, rule: Annotated[str, Field(description="Such as engine_stall.")]) -> str:
        """Explains what a rule's findings mean and what to do about them, in Markdown."""
        if not rule or (runbook := runbooks().get(rule)) is None:
            built_in = ", ".join(name for name in runbooks() if "_" in name)
            raise InputError(f"there are runbooks for {built_in}; for a rule of the user's own, ask for {OF_OWN_RULES}")
        return phrases.clipped(f"# {runbook.title}\n{runbook.markdown}", MAX_ANSWER_LENGTH)


def _group_row(group: Group) -> dict[str, Any]:
    unjudged = why_unjudged(group)
    return {
        "id": group.id,
        "group": name_of(group.group),
        "as_of": group.time,
        "firing": [f"{name} ({rule.severity})" for name, rule in group.rules.items() if rule.state == "firing"],
        "not_judged": "its samples have stopped" if group.stale else unjudged and unjudged.reason,
        "replicas": group.capacity.replicas,
        "replicas_needed": group.capacity.replicas_needed,
        "queue": group.queue,
    }


def _incident_row(incident: Incident) -> dict[str, Any]:
    names = ("id", "fault_id", "state", "severity", "rule", "cause", "model", "pod", "node", "since", "resolved")
    return {name: getattr(incident, name) for name in (*names, "summary")} | {
        "stale": incident.stale or None,
        "silenced_or_acknowledged": bool(incident.silence_ids) or None,
    }


def _reviewed(group: ReviewedGroup) -> dict[str, Any]:
    floors = week_of(group).floors
    by_hour = " ".join(str(each or "?") for each in floors) if any(floors) else None
    changes = {"group": name_of(group.group), "hours": None, "most_replicas_needed_by_utc_hour": by_hour}
    return msgspec.structs.asdict(group) | changes


def _query(**given: object) -> str:
    return urlencode({name: value for name, value in given.items() if value is not None})


def _escaped(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E") or "-"
