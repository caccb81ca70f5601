"""What the receivers were told, and what is wrong with that."""

import json
import threading
import time
import urllib.error
import urllib.request
from typing import NamedTuple

from streams.notify.ledger import escalated_id
from tests.streams.notify.stand_ins import StandIn


class Told(NamedTuple):
    at: float
    page: str
    is_open: bool
    # The critical incidents that a trigger is for.
    incident_ids: tuple = ()


class PageCount(NamedTuple):
    pages: int
    # Incidents that are in no page.
    lost: list
    # Pages that opened again, or for an incident that had its page.
    repeated: list
    left_open: list
    closed_early: list

    @property
    def faults(self):
        return self.lost + self.repeated + self.left_open + self.closed_early


def count_pages(history, ended_at):
    """`ended_at` has each critical incident's end, which is infinite while it lasts."""
    open_now, closed, paged, repeated, closed_early = {}, set(), set(), [], []
    for told in history:
        if told.is_open:
            # An escalation takes over the incidents of the alert that it replaces, which may then close.
            if told.page not in open_now and (replaced := _replaced_by(told.page)) in open_now:
                open_now[told.page], open_now[replaced] = open_now[replaced], set()
            listed = open_now.get(told.page, set())
            if (told.page in closed and told.page not in open_now) or (set(told.incident_ids) - listed) & paged:
                repeated.append(told.page)
            open_now[told.page] = listed.union(told.incident_ids)
            paged.update(told.incident_ids)
        elif told.page in open_now:
            closed.add(told.page)
            if any(told.at < ended_at.get(each, 0) for each in open_now.pop(told.page)):
                closed_early.append(told.page)
    lost = sorted(ended_at.keys() - paged)
    return PageCount(len(closed | open_now.keys()), lost, repeated, sorted(open_now), closed_early)


def _replaced_by(page):
    first, _, number = page.partition(":escalation-")
    return escalated_id(first, int(number) - 1) if number else None


class Receiver(StandIn):
    """Takes one post at a time, so that `history` has the order in which they took effect."""

    def __init__(self, kind):
        super().__init__(kind, url=None)
        self.history, self.is_down, self._lock = [], False, threading.Lock()

    def __str__(self):
        return self.url

    def take(self, request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        with self._lock:
            self.answer(request, body)

    def has_closed(self, page):
        return any(told.page == page and not told.is_open for told in self.history)


class PagerDuty(Receiver):
    def __init__(self):
        super().__init__("pagerduty")
        self.trouble = self._trouble
        # While this is a list, new pages get 503 and are put on it.
        self.refused = None

    def answer(self, request, body):
        try:
            super().answer(request, body)
        finally:  # Also where the sender has died before the reply.
            self.history += map(_told_by, self.taken[len(self.history) :])

    def _trouble(self, body):
        told, refused = _told_by(body), self.refused
        if refused is not None and told.is_open and all(told.page != each.page for each in self.history):
            refused.append(told.page)
            return 503
        return 503 if self.is_down else None


def _told_by(body):
    event = json.loads(body)
    page = event["dedup_key"]
    if event["event_action"] == "resolve":
        return Told(time.time(), page, is_open=False)
    return Told(time.time(), page, True, tuple(event["payload"]["custom_details"].get("incident_ids", [page])))


class AlertmanagerRelay(Receiver):
    """Passes each post on to the real one, and then asks it which of those alerts are firing."""

    def __init__(self, server):
        super().__init__("alertmanager")
        self._server, self._opener = server, urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def answer(self, request, body):
        request.reply(503 if self.is_down else self._pass_on(body))

    def restart(self):
        """It forgets its alerts. Not between a post and the question, whose answer would then be wrong."""
        with self._lock:
            self._server.stop()
            self._server.start()

    def firing(self):
        return {_page_of(alert) for alert in self._server.alerts()}

    def _pass_on(self, body):
        post = urllib.request.Request(f"{self._server.url}/api/v2/alerts", body, {"Content-Type": "application/json"})
        try:
            self._opener.open(post).close()
        except urllib.error.HTTPError as error:
            return error.code
        firing = self.firing()
        for alert in json.loads(body):
            labels, page = alert["labels"], _page_of(alert)
            critical = (labels["incident_id"],) if labels["severity"] == "critical" else ()
            self.history.append(Told(time.time(), page, page in firing, critical))
        return 200


def _page_of(alert):
    return "{incident_id}/{severity}".format_map(alert["labels"])
