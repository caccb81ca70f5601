"""Worse news wakes someone under a new dedup_key, also when the page was acknowledged where we cannot see it."""

import json
import time
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from detectors.fleet import Fleet
from detectors.settings import Settings
from inferwatch.console.incidents import tracked_incident_of
from streams.judging import encode_finding
from streams.kafka.clients import connect
from streams.notify.delivery import Delivery
from streams.notify.ledger import Ledger, Shown, decode_ledger, encode_ledger
from streams.notify.metrics import NotifierMetrics
from streams.notify.notice import Notice
from streams.notify.pagerduty import PagerDuty
from streams.notify.settings import NotifierSettings
from streams.notify.silence_store import Silences
from streams.telemetry import Telemetry
from tests.processes import eventually
from tests.scenes import during, pod, rounds_of
from tests.streams.notify.stand_ins import SECRETS, Direct, finding
from tests.streams.notify.test_silences import request
from tests.streams.notify.test_takeover import commit


def pods(count, total=4, **data):
    """The fields of an incident that is merged from this many pods."""
    affected, peers = [f"chat-{n}" for n in range(count)], {"serving": total - count, "total": total}
    return {"scope": "group", "pod": None, "affected": affected, "peers": peers} | data


class Pager:
    """A PagerDuty that takes each event at once. The ledger is stored and loaded between any two events."""

    def __init__(self, **settings):
        self._receiver = PagerDuty("pd", NotifierSettings(kind="pagerduty", secret=SECRETS["pagerduty"], **settings))
        self.ledger, self._silences, self.seconds = Ledger(), Silences(), 0
        # The keys of the alerts that were opened, that are open, and that were acknowledged.
        self.woken, self.open, self.acknowledged = [], set(), []

    def send(self, *arguments, **data):
        self.take(finding(*arguments, age_seconds=-self.seconds, **data))

    def take(self, encoded=None):
        self.ledger = decode_ledger(encode_ledger(self.ledger))
        delivery = Delivery(
            self._receiver, self.ledger, self._silences, NotifierMetrics(Telemetry(), [self._receiver]), 0
        )
        delivery.sender.is_current = True
        if encoded:
            delivery.offer(Notice(encoded, time.time()))
        delivery.plan(is_stopping=True)
        for queued in list(delivery.outbox.queue):
            data = queued.notice.data
            if data.is_resolved:
                self.open.remove(data.incident_id)
            elif data.acknowledged:
                self.acknowledged.append(data.incident_id)
            elif data.incident_id not in self.open:
                self.open.add(data.incident_id)
                self.woken.append(data.incident_id)
            self.ledger.shown[data.incident_id] = Shown(data.severity)
            delivery.outbox.remove(queued)

    def acknowledge(self, is_passed_on=True, **match):
        self._silences.add(request("acknowledgement", 3600, **match))
        time.sleep(0.001)  # A silence's start is rounded to the microsecond, and must be before the next event.
        if is_passed_on:
            self.take()

    def silence(self, **match):
        self._silences.add(request("silence", 3600, **match))
        time.sleep(0.001)

    @property
    def is_clear(self):
        return not (self.open or self.ledger.alarms or self.ledger.shown or self.ledger.pages)


@pytest.mark.parametrize("fold", [True, False])
@pytest.mark.parametrize("is_acknowledged_here", [True, False])
@pytest.mark.parametrize("delay_seconds", [100, 1000])
def test_one_pod_is_paged_and_then_all_four_hang(fold, is_acknowledged_here, delay_seconds):
    end = 400 + delay_seconds
    fleet, pager = Fleet(Settings()), Pager(fold=fold)
    hangs = [pod(pace=during(start, end, 0, 1)) for start in (100, *[100 + delay_seconds] * 3)]
    for round_ in rounds_of(hangs, end + 60):
        for each in fleet.on_round(round_).findings:
            was_quiet = not pager.woken
            pager.take(encode_finding(each))
            if was_quiet and pager.woken and is_acknowledged_here:
                pager.acknowledge(model="chat")
    assert (len(pager.woken), pager.is_clear) == (2, True)
    assert pager.acknowledged == pager.woken[: int(is_acknowledged_here)]


@pytest.mark.parametrize(
    ("steps", "pages"),
    [
        pytest.param([{}, {"cause": "not_admitting"}, {"confidence": "low"}], 1, id="other words"),
        pytest.param([{}, {"scope": "pod", "evidence": {"engines_affected": 8}}], 2, id="all engines of the pod"),
        pytest.param([pods(3), pods(4)], 2, id="the last pod"),
        pytest.param([pods(3), pods(0, peers=None, cause="all_removed")], 2, id="the group itself"),
        pytest.param([pods(3, 40), pods(4, 40), pods(5, 40)], 1, id="a little more"),
        pytest.param([pods(count, 40) for count in range(3, 24)], 3, id="each doubling"),
        pytest.param([pods(3), pods(4), pods(3), pods(4)], 2, id="back and forth"),
        pytest.param([pods(4), pods(3), pods(3), pods(3), pods(3), pods(4)], 2, id="a relapse after 20 minutes"),
        pytest.param([pods(4), pods(9, 9)], 1, id="more replicas"),
        pytest.param([pods(4, common_cause="blind"), pods(4)], 2, id="down when the network returns"),
        pytest.param([pods(4), pods(4, common_cause="blind")], 1, id="the network is lost as well"),
        pytest.param([{"severity": "warning"}, {}, {"severity": "warning"}, {}], 2, id="critical at last"),
        pytest.param([pods(3, severity="warning"), pods(4, severity="warning")], 1, id="only a warning"),
    ],
)
def test_which_changes_of_an_incident_wake_someone(steps, pages):
    pager = Pager(min_severity="warning")
    for sequence, data in enumerate(steps):
        pager.send("a", sequence, **data)
        assert len(pager.open) == 1
        pager.seconds += 300
    pager.send("a", len(steps), "resolved")
    assert (len(pager.woken), pager.is_clear) == (pages, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pods(10, 40), pods(11, 40)),
        (pods(4, common_cause="blind"), pods(4)),
        (pods(3), pods(3, peers={"serving": 0, "total": 4})),
    ],
)
def test_any_growth_beyond_an_acknowledgement_wakes_and_the_new_alert_can_be_acknowledged(before, after):
    pager = Pager()
    pager.send("a", **before)
    pager.acknowledge(incident_id="a")
    pager.send("a", 1, **before)
    pager.send("a", 2, **after)
    assert (pager.woken, pager.acknowledged) == (["a", "a:escalation-1"], ["a"])
    pager.acknowledge(incident_id="a")
    assert pager.acknowledged == pager.woken


@pytest.mark.parametrize("shared", [{"node": "gpu-1"}, pods(2, 2, common_cause="blind")], ids=["node", "common cause"])
def test_the_incidents_of_one_cause_that_come_one_by_one_are_one_page(shared):
    pager = Pager()
    for number in range(12):
        pager.send(f"n{number}", model=f"m{number}", **shared)
        pager.seconds += 5
    for number in range(12):
        pager.send(f"n{number}", 1, "resolved", model=f"m{number}", **shared)
    assert (pager.woken, pager.is_clear) == (["n0"], True)


@pytest.mark.parametrize("is_passed_on", [True, False])
def test_a_model_that_goes_down_within_a_nodes_page_wakes_despite_an_earlier_acknowledgement(is_passed_on):
    pager = Pager()
    pager.send("code", model="code", node="gpu-1")
    pager.send("chat", node="gpu-1", **pods(3))
    pager.acknowledge(is_passed_on, model="code")
    pager.send("chat", 1, node="gpu-1", **pods(4))
    pager.take()
    assert (pager.open, pager.acknowledged) == ({"code:escalation-1"}, ["code"] * is_passed_on)


QUEUE = {"rule": "queue_growth", "bottleneck": "kv_cache"}
CLIENTS = {"rule": "abandoned_requests", "bottleneck": "kv_cache"}
BURN = {"rule": "objective_burn", "objective": "fast-start", "scope": "group", "pod": None, "explained_by": "n0"}
OVERLOADED = pods(4, peers={"serving": 4, "total": 4})


@pytest.mark.parametrize(
    ("incidents", "pages"),
    [
        pytest.param([QUEUE | OVERLOADED, CLIENTS | OVERLOADED], 1, id="another symptom"),
        pytest.param([QUEUE | OVERLOADED, CLIENTS], 1, id="the same queue on one pod"),
        pytest.param([QUEUE, CLIENTS | pods(1, peers={"serving": 1, "total": 1})], 1, id="a lone pod"),
        pytest.param([QUEUE, BURN], 1, id="an objective burns"),
        pytest.param([QUEUE, BURN, QUEUE | OVERLOADED], 2, id="it spreads under a burning objective"),
        pytest.param([QUEUE | OVERLOADED, {}], 2, id="a pod hangs as well"),
        pytest.param([QUEUE | {"severity": "warning"}, CLIENTS], 2, id="a warning and then a critical"),
    ],
)
def test_which_further_incidents_of_a_fault_wake_someone(incidents, pages):
    pager = Pager(min_severity="warning")
    for number, data in enumerate(incidents):
        pager.send(f"n{number}", fault_id="n0", **data)
        pager.seconds += 300
    for number, data in enumerate(incidents):
        assert len(pager.open) == 1
        pager.send(f"n{number}", 1, "resolved", fault_id="n0", **data)
    assert (len(pager.woken), pager.is_clear) == (pages, True)


@pytest.mark.parametrize("was_paged", [True, False])
@pytest.mark.parametrize("severities", [["critical"], ["warning", "critical"]])
def test_a_silence_on_one_incident_hides_no_other_critical_of_its_fault(was_paged, severities):
    pager = Pager(min_severity="warning")
    if not was_paged:
        pager.silence(rule="queue_growth")
    pager.send("queue", **QUEUE)
    for sequence, severity in enumerate(severities):
        if severity == "critical":
            pager.silence(rule="queue_growth")
            woken = len(pager.woken)
        pager.send("hang", sequence, severity=severity, fault_id="queue")
    assert len(pager.woken) == woken + 1
    pager.send("hang", 2, "resolved", fault_id="queue")
    pager.send("queue", 1, "resolved", **QUEUE)
    assert pager.is_clear


def test_a_warning_that_has_kept_a_shared_page_open_wakes_someone_when_it_turns_critical():
    pager = Pager(min_severity="warning")
    pager.send("a", model="a", node="gpu-1")
    pager.send("b", model="b", node="gpu-1", severity="warning")
    pager.send("queue", model="a", fault_id="a", severity="warning", **QUEUE)
    pager.send("a", 1, "resolved", model="a", node="gpu-1")
    pager.seconds += 3600
    pager.send("queue", 1, model="a", fault_id="a", **QUEUE)
    assert pager.woken == ["a", "a:escalation-1"]


def test_a_digest_wakes_again_as_it_doubles_and_for_a_models_outage():
    pager = Pager(max_pages=1)
    for number in range(40):
        pager.send(f"n{number}", model=f"m{number}")
        pager.seconds += 20
    assert pager.woken == ["n0", "n1", "n1:escalation-1", "n1:escalation-2"]
    pager.send("outage", **pods(4))
    assert pager.open == {"n0", "n1:escalation-3"}


def test_the_console_also_sees_that_a_fault_has_outlasted_its_acknowledgement():
    blind = pods(4, common_cause="blind")
    notices = [Notice(finding("a", n, **data), 10 * n) for n, data in enumerate([blind, blind, pods(4), pods(4)])]
    assert tracked_incident_of(notices).worsened_at_seconds == 20


def test_a_page_from_the_ledger_of_the_last_release_escalates_too():
    pager = Pager()
    pager.send("pod")
    pager.ledger.alarms.clear()
    pager.send("all", fault_id="pod", **pods(4))
    assert pager.open == {"pod:escalation-1"}


def test_the_new_alert_opens_before_the_old_one_closes_and_names_the_worse_fault(pagerduty):
    with Direct(pd=pagerduty.table()) as direct:
        direct.send(finding("pod"))
        pagerduty.wait_for(1)
        direct.send(finding("all", summary="4 of 4 pods hang", fault_id="pod", **pods(4)))
        pagerduty.wait_for(3)
    assert pagerduty.actions == ["trigger pod", "trigger pod:escalation-1", "resolve pod"]
    payload = json.loads(pagerduty.taken[1])["payload"]
    assert (payload["summary"], payload["custom_details"]["incident_ids"]) == (
        "4 of 4 pods hang (chat)",
        ["pod", "all"],
    )


def test_a_successor_that_has_lost_the_ledger_closes_the_escalated_alert(site, pagerduty):
    notify = site.notify(pd=pagerduty.table())
    site.write(finding("a", **pods(3)), finding("a", 1, **pods(4)))
    pagerduty.wait_for(3)
    assert notify.stop() == 0
    with closing(connect(KafkaConsumer, site.kafka, group_id=f"{site.kafka.topic_prefix}.notify.pd")) as consumer:
        offset, note, *_ = consumer.committed(TopicPartition(site.kafka.alerts_topic, 0), metadata=True)
    commit(site.kafka, "pd", offset, note.split()[1])

    site.notify(pd=pagerduty.table())
    site.write(finding("a", 2, **pods(4)), finding("a", 3, "resolved", **pods(4)))
    eventually(lambda: "resolve a:escalation-1" in pagerduty.actions)
    assert [page[-1] for page in pagerduty.pages] == [None, None]


@pytest.mark.parametrize("age_seconds", [0, 100])
def test_a_page_that_is_sent_late_says_when_its_figures_were_true(slack, pagerduty, age_seconds):
    with Direct(chat=slack.table(), pd=pagerduty.table()) as direct:
        direct.send(finding("a", age_seconds=age_seconds))
        slack.wait_for(1)
        pagerduty.wait_for(1)
    assert [b"(as of 20" in each.taken[0] for each in (slack, pagerduty)] == [bool(age_seconds)] * 2
