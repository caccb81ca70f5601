"""Makes one page of the incidents that are one fault or have one cause, and one digest of those over the limit."""

import math
import time
from collections.abc import Callable

from detectors.rules import RULES
from detectors.verdicts import SEVERITIES
from streams.notify.ledger import Cause, Ledger, Page, Reason
from streams.notify.notice import Data, Notice
from streams.notify.page_wording import LIMIT_SECONDS, describe_page
from streams.notify.reach import Extent, reach_of

# The groups of one round are judged separately, so a new page waits this long for incidents of the other groups.
GATHER_SECONDS = 2.0
# One fault of a node shows within this time in each of its busy pods. What begins later is another fault.
TOGETHER_SECONDS = 120
# A page that has had no new incident for this long has been acknowledged, and would wake nobody.
_FRESH_SECONDS = 900
_LINGER_SECONDS = 300
# An incident's successor is announced in the same round, but its event may be read a moment later.
SUCCESSOR_SECONDS = 10
_MAX_ENDED_MEMBERS = 500
_MAX_CAUSES = 1_000


class PageGrouper:
    """Takes the events of incidents and returns the events of their pages.

    `clock_seconds` is monotonic time, and `at_seconds` is the Unix time at which a person would be paged.
    """

    def __init__(
        self, ledger: Ledger, max_pages: int, update_seconds: float, is_silenced: Callable[[Data], bool]
    ) -> None:
        self._ledger, self._max_pages, self._update_seconds = ledger, max_pages, update_seconds
        self._is_silenced = is_silenced
        self._page_of = {member.id: page for page in ledger.pages.values() for member in page.open_members}
        self._quiet_until_seconds: dict[str, float] = {}

    def begin(self, notice: Notice, at_seconds: float, clock_seconds: float) -> list[Notice]:
        """Takes the first event of an incident."""
        data = notice.data
        page = self._page_for(data, at_seconds)
        if page is None and self._is_over_limit(data, at_seconds):
            page = self._digest(data, at_seconds, clock_seconds)
        page = page or self._open(*_cause_of(data), notice.id, clock_seconds)
        if page.reason == "alone":
            page.reason, page.key = _cause_of(data)
        is_repeat = any((each.data.fault, each.data.rule) == (data.fault, data.rule) for each in page.open_members)
        page.members[notice.id], self._page_of[notice.id] = notice, page
        page.joined_at_seconds, is_critical = at_seconds, data.severity == "critical"
        page.has_news |= is_critical or not is_repeat
        is_gathering = page.reason != "alone" and not page.told_severity
        is_urgent = not is_gathering and page.is_one_fault and (is_critical or page.lead is notice)
        return [self._tell(page, clock_seconds)] if is_urgent else []

    def follow(self, notice: Notice, clock_seconds: float) -> list[Notice]:
        """Takes any event of an incident after its first."""
        if (page := self._page_of.get(notice.id)) is None:
            return [notice]
        before, data, is_one_fault = page.members[notice.id].data, notice.data, page.is_one_fault
        if data.is_resolved:
            return self._end(page, notice, clock_seconds)
        turns_critical = before.severity != data.severity == "critical"
        if is_one_fault and turns_critical and self._would_hide(page, data):
            del page.members[notice.id]
            return self.begin(notice, notice.happened_at_seconds, clock_seconds)
        told = [self._tell(page, clock_seconds)] if is_one_fault and not page.told_severity else []
        was_lead, page.members[notice.id] = is_one_fault and page.lead.id == notice.id, notice
        if was_lead or (is_one_fault and (data.severity == "critical" or page.lead is notice)):
            return [*told, self._tell(page, clock_seconds, notice.written_at_seconds)]
        page.has_news |= before.common_cause != data.common_cause or _has_spread(before, data)
        page.has_news |= turns_critical and _cause_of(data) != (page.reason, page.key)
        if SEVERITIES.index(data.severity) > SEVERITIES.index(page.told_severity or "critical"):
            page.has_news, self._quiet_until_seconds[page.id] = True, clock_seconds
        return told

    def page_of(self, incident_id: str) -> tuple[str, list[str], bool]:
        """Returns the id of an incident's page, the page's open incidents, and whether they have one cause."""
        page = self._page_of.get(incident_id)
        if page is None:
            return incident_id, [incident_id], True
        return page.id, [each.id for each in page.open_members], page.reason != "rate"

    def take_due(self, clock_seconds: float) -> list[Notice]:
        due = []
        for page in self._ledger.pages.values():
            # A restart does not cut short the wait of a page that is about to end.
            unknown = -math.inf if page.has_news else clock_seconds + SUCCESSOR_SECONDS
            if clock_seconds >= self._quiet_until_seconds.setdefault(page.id, unknown) and (
                page.has_news or not page.open_members
            ):
                due.append(page)
        return [self._tell(page, clock_seconds) for page in due]

    def _end(self, page: Page, notice: Notice, clock_seconds: float) -> list[Notice]:
        """A page ends with its last incident, unless another may be about to join it."""
        is_last, is_one_fault = len(page.open_members) == 1, page.is_one_fault
        was_lead = is_one_fault and page.lead.id == notice.id
        is_untold = not page.told_severity or (page.has_news and not (page.lingers or is_one_fault))
        told = [self._tell(page, clock_seconds)] if is_untold and (is_last or was_lead) else []
        page.members[notice.id] = notice
        del self._page_of[notice.id]
        if is_last and (page.lingers or notice.data.is_superseded):
            wait_seconds = _LINGER_SECONDS if page.lingers else SUCCESSOR_SECONDS
            page.has_news, self._quiet_until_seconds[page.id] = False, clock_seconds + wait_seconds
        elif is_last:
            told.append(self._tell(page, clock_seconds, notice.written_at_seconds))
        elif was_lead or all(each.data.severity != page.told_severity for each in page.open_members):
            # The others often end in the same round, and the page's end is then the only news.
            page.has_news, self._quiet_until_seconds[page.id] = True, clock_seconds + GATHER_SECONDS
        _trim(page)
        return told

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

    def _page_for(self, data: Data, at_seconds: float) -> Page | None:
        """Returns the open page of the incident's fault, or else of its node or common cause."""
        pages, cause = self._ledger.pages.values(), _cause_of(data)
        found = [page for page in reversed(pages) if not data.common_cause and _has_its_fault(page, data)]
        found += [p for p in pages if p.key and (p.reason, p.key) == cause and _still_explains(p, data, at_seconds)]
        return next((page for page in found if not self._would_hide(page, data)), None)

    def _would_hide(self, page: Page, data: Data) -> bool:
        """Whether the page is this severe only for silenced incidents, so that nobody is reading it."""
        members, rank = page.open_members or page.members.values(), SEVERITIES.index(data.severity)
        as_severe = [each.data for each in members if SEVERITIES.index(each.data.severity) >= rank]
        return bool(as_severe) and all(map(self._is_silenced, as_severe))

    def _is_over_limit(self, data: Data, at_seconds: float) -> bool:
        """Counts a new cause, and returns whether it belongs in the digest.

        Causes in the digest count too, so that a storm stays there for as long as it lasts.
        """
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
        # Without lingering, each of a run of short incidents would open a new digest.
        page.lingers = is_same_storm
        return page


def _cause_of(data: Data) -> tuple[Reason, str]:
    if data.common_cause:
        return "common_cause", data.common_cause
    if data.node and data.rule in RULES and RULES[data.rule].may_be_its_node:
        return "node", data.node
    return "alone", ""


def _has_its_fault(page: Page, data: Data) -> bool:
    own = [each.data for each in page.members.values() if each.data.fault == data.fault]
    if not own or page.is_one_fault:
        return bool(own)
    # Among many faults, one that turns critical or spreads might not escalate the page, and so would wake nobody.
    own = [each for each in own if not each.is_resolved]
    return bool(own) and not (data.severity == "critical" and reach_of([*own, data]).exceeds(reach_of(own)))


def _still_explains(page: Page, data: Data, at_seconds: float) -> bool:
    """Whether the page's node or common cause explains a new incident. One pod can keep a page open for longer."""
    members = [member.data for member in page.open_members]
    if page.reason == "common_cause":
        return any(member.common_cause == page.key for member in members)
    # With several models down the node is the cause, also for a pod that was idle until now.
    if len({str(member.group) for member in members}) > 1 and _is_fresh(page, at_seconds):
        return True
    first = next((each.data for each in page.listed if each.data.node == page.key), None)
    return first is not None and abs((data.since - first.since).total_seconds()) <= TOGETHER_SECONDS


def _has_spread(before: Data, after: Data) -> bool:
    """Whether a critical incident has spread to more pods. That may escalate its page, so the page is sent again."""
    reach = reach_of([after])
    return reach.severity == "critical" and reach.extent > Extent.ONE and reach.exceeds(reach_of([before]))


def _is_fresh(page: Page, at_seconds: float) -> bool:
    return abs(at_seconds - page.joined_at_seconds) < _FRESH_SECONDS


def _trim(page: Page) -> None:
    if len(ended := [member.id for member in page.members.values() if member.data.is_resolved]) > _MAX_ENDED_MEMBERS:
        del page.members[ended[0]]
        page.forgotten += 1
