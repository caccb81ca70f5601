"""Makes one page of the incidents that have one cause, and one digest of those over the limit."""

import math
import time

from detectors.rules import RULES
from detectors.verdicts import SEVERITIES
from streams.notify.ledger import Cause, Ledger, Page, Reason
from streams.notify.notice import Data, Notice
from streams.notify.page_wording import LIMIT_SECONDS, describe_page
from streams.notify.reach import Extent, reach_of

# The groups of one round are judged apart, so the first waits for the others.
GATHER_SECONDS = 2.0
# One fault of a node shows within this time in each of its busy pods. What begins later is another fault.
TOGETHER_SECONDS = 120
# A page that has had no new incident for this long has been acknowledged, and would wake nobody.
_FRESH_SECONDS = 900
_LINGER_SECONDS = 300
_MAX_ENDED_MEMBERS = 500
_MAX_CAUSES = 1_000


class Folder:
    """Events in, events out. `clock_seconds` is monotonic, and `at_seconds` is when a person would be paged."""

    def __init__(self, ledger: Ledger, max_pages: int, update_seconds: float) -> None:
        self._ledger, self._max_pages, self._update_seconds = ledger, max_pages, update_seconds
        self._page_of = {member.id: page for page in ledger.pages.values() for member in page.open_members}
        self._quiet_until_seconds: dict[str, float] = {}

    def begin(self, notice: Notice, at_seconds: float, clock_seconds: float) -> list[Notice]:
        """Takes the first event of an incident."""
        data = notice.data
        page = self._page_of_its_cause(data, at_seconds) or self._take_over(data, at_seconds)
        if page is None and self._is_over_limit(data, at_seconds):
            page = self._digest(data, at_seconds, clock_seconds)
        page = page or self._open(*_cause_of(data), notice.id, clock_seconds)
        page.members[notice.id], self._page_of[notice.id] = notice, page
        page.joined_at_seconds, page.has_news = at_seconds, True
        return [self._tell(page, clock_seconds)] if page.reason == "alone" else []

    def follow(self, notice: Notice, clock_seconds: float) -> list[Notice]:
        """Takes any later event."""
        if (page := self._page_of.get(notice.id)) is None:
            return [notice]
        is_last = notice.data.is_resolved and len(page.open_members) == 1
        is_passed_on = page.is_alone and notice.id not in page.replaced
        must_be_told = is_passed_on or (is_last and not (page.lingers and page.told_severity))
        told = [self._tell(page, clock_seconds)] if page.has_news and must_be_told else []
        before, page.members[notice.id] = page.members[notice.id].data, notice
        if is_last and page.lingers:
            self._quiet_until_seconds[page.id] = clock_seconds + _LINGER_SECONDS
        elif is_last or is_passed_on:
            told.append(self._tell(page, clock_seconds, notice.written_at_seconds))
        elif not notice.data.is_resolved:
            page.has_news |= before.common_cause != notice.data.common_cause
            page.has_news |= _has_spread(before, notice.data)
            if SEVERITIES.index(notice.data.severity) > SEVERITIES.index(page.told_severity or "critical"):
                page.has_news, self._quiet_until_seconds[page.id] = True, clock_seconds
        if notice.data.is_resolved:
            del self._page_of[notice.id]
            _trim(page)
        return told

    def page_of(self, incident_id: str) -> tuple[str, list[str], bool]:
        """The id under which an incident is shown, all the open ones under it, and whether they have one cause."""
        page = self._page_of.get(incident_id)
        if page is None:
            return incident_id, [incident_id], True
        return page.id, [each.id for each in page.listed if not each.data.is_resolved], page.reason != "rate"

    def take_due(self, clock_seconds: float) -> list[Notice]:
        return [
            self._tell(page, clock_seconds)
            for page in list(self._ledger.pages.values())
            if clock_seconds >= self._quiet_until_seconds.get(page.id, -math.inf)
            and (page.has_news or (page.lingers and not page.open_members))
        ]

    def _tell(self, page: Page, clock_seconds: float, written_at_seconds: float | None = None) -> Notice:
        notice = describe_page(page, self._max_pages, written_at_seconds or time.time())
        page.has_news, page.told_severity = False, notice.data.severity
        self._quiet_until_seconds[page.id] = clock_seconds + self._update_seconds
        if not page.open_members:
            del self._ledger.pages[page.id], self._quiet_until_seconds[page.id]
        return notice

    def _open(self, reason: Reason, key: str, page_id: str, clock_seconds: float) -> Page:
        while page_id in self._ledger.pages:  # An incident that was given up has come back.
            page_id = f"{page_id}-again"[-128:]
        page = self._ledger.pages[page_id] = Page(page_id, reason, key)
        self._quiet_until_seconds[page_id] = clock_seconds + GATHER_SECONDS
        return page

    def _page_of_its_cause(self, data: Data, at_seconds: float) -> Page | None:
        cause = _cause_of(data)
        pages = (page for page in self._ledger.pages.values() if page.key and (page.reason, page.key) == cause)
        return next((page for page in pages if _still_explains(page, data, at_seconds)), None)

    def _take_over(self, data: Data, at_seconds: float) -> Page | None:
        """The incident that was paged gives way to a wider one of its fault, or to the one that explains it."""
        for page in self._ledger.pages.values():
            if page.is_alone and _is_fresh(page, at_seconds) and _gives_way(page.listed[0].data, data):
                page.replaced.add(page.listed[0].id)
                page.reason, page.key = _cause_of(data)
                self._quiet_until_seconds.pop(page.id, None)
                return page
        return None

    def _is_over_limit(self, data: Data, at_seconds: float) -> bool:
        """Counts a new cause. Those in the digest count too, so that a storm stays in it for as long as it lasts."""
        causes = self._ledger.causes
        causes[:] = [each for each in causes[-_MAX_CAUSES:] if abs(at_seconds - each.at_seconds) < LIMIT_SECONDS]
        recent = [each for each in causes if each.severity == data.severity]
        alike = [each.incident_id for each in recent if each.rule == data.rule]
        causes.append(Cause(at_seconds, data.severity, data.rule, data.incident_id))
        # A kind of fault that is no part of the storm is likely to have another cause, and must wake someone.
        return len(recent) >= self._max_pages and (len(alike) > 1 or any(each in self._page_of for each in alike))

    def _digest(self, data: Data, at_seconds: float, clock_seconds: float) -> Page:
        digests = self._ledger.digests_at_seconds
        is_same_storm = abs(at_seconds - digests.get(data.severity, -math.inf)) < LIMIT_SECONDS
        digests[data.severity] = at_seconds
        pages = [page for page in self._ledger.pages.values() if (page.reason, page.key) == ("rate", data.severity)]
        if pages and is_same_storm and _is_fresh(pages[-1], at_seconds):
            if not pages[-1].open_members:
                self._quiet_until_seconds[pages[-1].id] = clock_seconds + self._update_seconds
            return pages[-1]
        page = self._open("rate", data.severity, data.incident_id, clock_seconds)
        # Or a run of short incidents would open a digest each.
        page.lingers = is_same_storm
        return page


def _cause_of(data: Data) -> tuple[Reason, str]:
    if data.common_cause:
        return "common_cause", data.common_cause
    if data.node and data.rule in RULES and RULES[data.rule].may_be_its_node:
        return "node", data.node
    return "alone", ""


def _still_explains(page: Page, data: Data, at_seconds: float) -> bool:
    """A page can outlast its cause, by one pod that does not come back."""
    members = [member.data for member in page.open_members]
    if page.reason == "common_cause":
        return any(member.common_cause == page.key for member in members)
    # With several models down the node is the cause, also for a pod that was idle until now.
    if len({str(member.group) for member in members}) > 1 and _is_fresh(page, at_seconds):
        return True
    return abs((data.since - page.listed[0].data.since).total_seconds()) <= TOGETHER_SECONDS and not any(
        _is_part_of(member, data) for member in members if page.is_alone
    )


def _has_spread(before: Data, after: Data) -> bool:
    """Such a member may escalate its page, so the page is sent again."""
    reach = reach_of([after])
    return reach.severity == "critical" and reach.extent > Extent.ONE and reach.exceeds(reach_of([before]))


def _gives_way(paged: Data, data: Data) -> bool:
    return paged.explained_by == data.incident_id or _is_part_of(paged, data)


def _is_part_of(part: Data, whole: Data) -> bool:
    if (part.rule, part.group) != (whole.rule, whole.group) or part.scope not in ("engine", "pod"):
        return False
    if whole.scope == "pod":
        return part.scope == "engine" and part.pod == whole.pod
    return whole.scope == "group" and part.pod in (whole.pod, *whole.affected)


def _is_fresh(page: Page, at_seconds: float) -> bool:
    return abs(at_seconds - page.joined_at_seconds) < _FRESH_SECONDS


def _trim(page: Page) -> None:
    if len(ended := [member.id for member in page.members.values() if member.data.is_resolved]) > _MAX_ENDED_MEMBERS:
        del page.members[ended[0]]
        page.forgotten += 1
