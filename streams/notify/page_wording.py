"""Describes a page of several incidents as one event, which each receiver can show like any other."""

from collections import defaultdict
from collections.abc import Sequence

from detectors import phrases
from detectors.verdicts import SEVERITIES
from streams.notify.ledger import Page
from streams.notify.notice import Data, Notice

LIMIT_SECONDS = 600
# These keep a waiting page small in the ledger. Each receiver cuts it further to its own limits.
_MAX_LINES, _MAX_LINE_LENGTH, _MAX_IDS = 300, 250, 1_000
_NAMED_GROUPS = 6

_OF_MANY: dict[str, object] = {
    "fault_id": None,
    "bottleneck": None,
    "group": {},
    "scope": "cluster",
    "pod": None,
    "engine": None,
    "node": None,
    "affected": [],
    "labels": {},
}
_OF_NODE: dict[str, object] = {
    "scope": "node",
    "cause": "node",
    "confidence": "medium",
    "likely_causes": ["The node has a fault that affects all its pods, in a GPU, the driver, memory or the network."],
    "recommendations": ["Check the node's conditions, kernel log and GPU errors. If the node is at fault, drain it."],
}
_OF_DIGEST: dict[str, object] = {
    "rule": "digest",
    "cause": "too_many_pages",
    "confidence": "high",
    "likely_causes": [],
    "recommendations": [
        "Look for a cause that these incidents share, such as a surge in traffic, a router or a rollout.",
        "The console and `inferwatch alerts` list each incident.",
    ],
}


def describe_page(page: Page, max_pages: int, written_at_seconds: float) -> Notice:
    listed, still_open, is_one_fault = page.listed, page.open_members, page.is_one_fault
    # A page of several faults leads with an incident that has outlasted the common cause, or else the first open one.
    lead = page.lead if is_one_fault else min(still_open or listed, key=lambda each: each.data.common_cause == page.key)
    if is_one_fault and [*page.members] == [page.id]:
        return lead
    is_over = not still_open
    changes: dict[str, object] = {
        "incident_id": page.id,
        "status": "resolved" if is_over else "updated" if page.told_severity else "firing",
        "sequence": int(page.told_severity is not None),
        "severity": max((each.data.severity for each in still_open or listed), key=SEVERITIES.index),
        "incident_ids": list(page.members)[:_MAX_IDS],
    }
    if is_one_fault:
        others = [f"Also {each.data.rule}: {each.data.summary}" for each in still_open or listed if each is not lead]
        changes["folded"] = [phrases.clipped(line, _MAX_LINE_LENGTH) for line in others[:_MAX_LINES]] or None
    else:
        changes |= _as_one(page, lead.data, max_pages, is_over)
    return lead.revised(changes, written_at_seconds)


def _as_one(page: Page, lead: Data, max_pages: int, is_over: bool) -> dict[str, object]:
    members = sorted((each.data for each in page.listed), key=lambda data: data.is_resolved)
    by_group = _by_group(members, is_over)
    lines = [phrases.clipped(f"{group}: {', '.join(whats)}", _MAX_LINE_LENGTH) for group, whats in by_group.items()]
    count, groups = len(members) + page.forgotten, phrases.listed(list(by_group), _NAMED_GROUPS)
    incidents = phrases.counted(count, "incident")
    changes: dict[str, object] = {
        "folded": lines[:_MAX_LINES],
        "more_groups": len(lines[_MAX_LINES:]),
        "resolution": None,
    }
    # The faults of a single pod do not implicate its node, and a fault that outlasts a common cause is not due to it.
    if page.reason == "node" and len({(str(each.group), each.pod) for each in members}) == 1:
        return changes
    if page.reason == "common_cause" and lead.common_cause != page.key and not is_over:
        return changes | {"summary": f"{lead.summary}. This is a separate fault, so the page stays open"}
    why = ""
    if page.reason == "rate":
        rules, span = phrases.listed(sorted({each.rule for each in members})), phrases.duration(LIMIT_SECONDS)
        title = f"Digest of {incidents} ({rules})"
        why = f" They share one page because the limit of {max_pages} pages in {span} was reached."
        # The first incident's own links would mislead.
        own = _OF_DIGEST | {
            "links": {"console": url.rpartition("incidents/")[0]} if (url := lead.links.get("console")) else {}
        }
    elif page.reason == "node":
        title, own = f"Node {page.key} {'had' if is_over else 'has'} {incidents}", _OF_NODE | {"node": page.key}
    else:
        title, own = f"{incidents} with a common cause", {}
    if is_over:
        summary = f"{title}, in {groups}. All of them have ended"
    elif page.reason == "common_cause":  # A pager shows only the first words.
        summary = f"{lead.summary}. {title}, in {groups}"
    else:
        summary = f"{title}, in {groups}.{why} The first incident: {lead.summary}"
    return changes | _OF_MANY | own | {"summary": summary, "evidence": {"incidents": count, "groups": len(by_group)}}


def _by_group(members: Sequence[Data], is_over: bool) -> dict[str, list[str]]:
    by_group = defaultdict(list)
    for each in members:
        notes = ", ".join(filter(None, (each.node, "ended" if each.is_resolved and not is_over else None)))
        what = each.rule + (f" on {each.pod}" if each.pod else "") + (f" ({notes})" if notes else "")
        by_group[str(each.group) or "unknown model"].append(what)
    return by_group
