"""One page for each cause."""

import json

import pytest

from streams.notify.folding import SUCCESSOR_SECONDS, PageGrouper
from streams.notify.ledger import Ledger, decode_ledger, encode_ledger
from streams.notify.notice import Notice
from tests.processes import eventually
from tests.streams.notify.stand_ins import Direct, finding

OVERLOAD_RULES = ("queue_growth", "queue_delay", "error_rate", "abandoned_requests", "router_saturation")


class Scene:
    """A folder on a clock of its own, whose ledger is stored and loaded between any two steps if `restarts`."""

    def __init__(self, restarts):
        self._restarts, self._ledger = restarts, Ledger()
        self._grouper, self.seconds, self.told = self._new_folder(), 0, []
        self.silenced_rules = set()

    def _new_folder(self):
        return PageGrouper(
            self._ledger, 10, update_seconds=5, is_silenced=lambda data: data.rule in self.silenced_rules
        )

    def send(self, *arguments, **data):
        if self._restarts:
            self._ledger = decode_ledger(encode_ledger(self._ledger))
            self._grouper = self._new_folder()
        notice = Notice(finding(*arguments, age_seconds=-self.seconds, **data), self.seconds)
        if notice.data.sequence:
            self.told += self._grouper.follow(notice, self.seconds)
        else:
            self.told += self._grouper.begin(notice, self.seconds, self.seconds)

    def wait(self, seconds):
        self.seconds += seconds
        self.told += self._grouper.take_due(self.seconds)

    @property
    def story(self):
        return [f"{each.data.status} {each.id}" for each in self.told]

    @property
    def pages(self):
        return list(dict.fromkeys(each.id for each in self.told))

    @property
    def is_empty(self):
        return not self._ledger.pages


@pytest.fixture(params=[False, True], ids=["running", "restarting"])
def scene(request):
    return Scene(request.param)


def test_a_node_is_one_page_until_its_last_incident_ends(scene):
    for number in range(6):
        scene.send(f"n{number}", model=f"m{number}", node="gpu-1")
    scene.wait(2)
    assert scene.told[0].data.summary.startswith("Node gpu-1 has 6 incidents, in m0, m1, m2, m3, m4 and m5. The first")
    for number in range(5):
        scene.send(f"n{number}", 1, "resolved", model=f"m{number}")
        scene.wait(60)
    assert scene.story == ["firing n0"]
    scene.send("n5", 1, "resolved", model="m5")
    assert (scene.story, scene.is_empty) == (["firing n0", "resolved n0"], True)


def test_an_incident_that_stays_alone_is_told_as_it_is(scene):
    scene.send("a", node="gpu-1", severity="warning")
    scene.wait(2)
    assert scene.story == ["firing a"]
    scene.send("a", 1, node="gpu-1")
    scene.send("a", 2, "resolved", node="gpu-1")
    assert [(each.event_id, each.data.folded) for each in scene.told] == [("a-0", None), ("a-1", None), ("a-2", None)]


def test_what_has_no_shared_cause_is_not_delayed(scene):
    scene.send("a")
    scene.send("b", rule="queue_growth", node="gpu-1")
    assert scene.story == ["firing a", "firing b"]


def test_unrelated_faults_page_apart(scene):
    scene.send("hang", node="gpu-1")
    scene.send("elsewhere", model="code", node="gpu-2")
    scene.send("overload", model="code", node="gpu-1", rule="queue_growth")
    scene.wait(600)
    scene.send("later", model="embed", node="gpu-1")
    scene.wait(2)
    assert sorted(scene.pages) == ["elsewhere", "hang", "later", "overload"]


def test_a_pod_that_was_idle_joins_its_nodes_page_late(scene):
    scene.send("a", model="chat", node="gpu-1")
    scene.wait(5)
    scene.send("b", model="code", node="gpu-1", rule="target_down")
    scene.wait(600)
    scene.send("idle", model="embed", node="gpu-1")
    scene.wait(5)
    assert scene.story == ["firing a", "updated a", "updated a"]
    assert scene.told[-1].data.incident_ids == ["a", "b", "idle"]


def test_an_old_page_of_a_node_swallows_no_new_fault(scene):
    for name in "ab":
        scene.send(name, model=name, node="gpu-1", rule="target_down")
    scene.wait(72_000)
    scene.send("hang", model="prod", node="gpu-1")
    scene.wait(2)
    assert scene.story == ["firing a", "firing hang"]


def test_one_pods_faults_are_not_blamed_on_its_node(scene):
    scene.send("hang", node="gpu-1")
    scene.wait(60)
    scene.send("down", node="gpu-1", rule="target_down", summary="chat-0 has exited")
    scene.send("hang", 1, "resolved", node="gpu-1")
    scene.wait(5)
    page = scene.told[-1].data
    assert (scene.pages, page.summary, page.pod, page.cause) == (["hang"], "chat-0 has exited", "chat-0", "no_progress")


@pytest.mark.parametrize("nodes", [(None, None), ("gpu-1", None), ("gpu-1", "gpu-1")])
def test_a_fault_that_spreads_keeps_its_page(scene, nodes):
    whole = {"scope": "group", "pod": None, "affected": ["chat-0", "chat-1"], "node": nodes[1], "fault_id": "pod"}
    scene.send("pod", node=nodes[0])
    scene.wait(90)
    scene.send("all", summary="2 of 2 pods hang", **whole)
    scene.send("pod", 1, "resolved", resolution="superseded")
    scene.wait(600)
    assert (scene.story, scene.told[-1].data.summary) == (["firing pod", "updated pod"], "2 of 2 pods hang")
    scene.send("all", 1, "resolved", **whole)
    assert (scene.story[2:], scene.is_empty) == (["resolved pod"], True)


@pytest.mark.parametrize("node", [None, "gpu-1"])
def test_a_page_waits_for_the_successor_of_its_superseded_incident(scene, node):
    scene.send("pod", node=node)
    scene.wait(7200)
    scene.send("pod", 1, "resolved", resolution="superseded", node=node)
    scene.wait(1)
    scene.send("all", fault_id="pod", scope="group", pod=None, affected=["chat-0", "chat-1"])
    scene.wait(600)
    assert scene.story == ["firing pod", "updated pod"]


def test_a_page_whose_incident_has_no_successor_ends_after_a_short_wait(scene):
    scene.send("slow")
    scene.send("slow", 1, "resolved", resolution="superseded")
    scene.wait(SUCCESSOR_SECONDS)
    assert (scene.story, scene.is_empty) == (["firing slow", "resolved slow"], True)


def test_the_worst_open_incident_speaks_for_its_fault_and_names_the_others(scene):
    queue, cache = ({"rule": rule, "fault_id": "cache", "summary": rule} for rule in ("queue_growth", "kv_pressure"))
    scene.send("cache", severity="warning", **cache)
    scene.send("queue", severity="warning", **queue)
    scene.wait(5)
    scene.send("queue", 1, **queue)
    scene.send("queue", 2, "resolved", **queue)
    scene.wait(5)
    scene.send("cache", 1, "resolved", severity="warning", **cache)
    assert [(each.data.status, each.data.severity, each.data.rule, each.data.folded) for each in scene.told] == [
        ("firing", "warning", "kv_pressure", None),
        ("updated", "warning", "kv_pressure", ["Also queue_growth: queue_growth"]),
        ("updated", "critical", "queue_growth", ["Also kv_pressure: kv_pressure"]),
        ("updated", "warning", "kv_pressure", None),
        ("resolved", "critical", "kv_pressure", ["Also queue_growth: queue_growth"]),
    ]
    assert (scene.pages, scene.is_empty) == (["cache"], True)


def test_a_fault_counts_once_towards_the_limit(scene):
    for number in range(10):
        for rule in OVERLOAD_RULES:
            scene.send(f"m{number}-{rule}", model=f"m{number}", rule=rule, fault_id=f"m{number}")
    scene.wait(5)
    assert (len(scene.pages), any(each.data.rule == "digest" for each in scene.told)) == (10, False)


def test_a_fault_stays_on_its_nodes_page_until_it_spreads(scene):
    for name in "ab":
        scene.send(name, model=name, node="gpu-1")
    scene.send("queue", model="a", rule="queue_growth", fault_id="a")
    scene.wait(600)
    assert scene.pages == ["a"]
    scene.send("all", model="a", fault_id="a", scope="group", pod=None, affected=["chat-0", "chat-1"])
    assert scene.pages == ["a", "all"]


def test_a_superseded_incident_is_never_called_resolved(slack):
    with Direct(it=slack.table()) as direct:
        direct.send(finding("pod"), finding("pod", 1, "resolved", resolution="superseded"))
        slack.wait_for(2)
    assert json.loads(slack.taken[1])["text"].startswith("⚪ Closed as superseded")


def test_a_run_of_short_incidents_is_limited_too():
    scene = Scene(restarts=False)
    for number in range(30):
        scene.send(f"n{number}", model=f"m{number}")
        scene.wait(20)
        scene.send(f"n{number}", 1, "resolved", model=f"m{number}")
        scene.wait(20)
    assert (len(scene.pages), scene.is_empty) == (10 + 2, False)
    scene.wait(300)
    assert (scene.story[-1], len(scene.told[-1].data.incident_ids), scene.is_empty) == ("resolved n11", 19, True)


def test_a_page_turns_as_severe_as_its_worst_incident_at_once(scene):
    for name in "ab":
        scene.send(name, model=name, common_cause="blind", severity="warning")
    scene.wait(2)
    scene.send("b", 1, model="b", common_cause="blind")
    scene.wait(0)
    scene.send("a", 1, model="a", common_cause="blind")
    scene.wait(60)
    assert [each.data.severity for each in scene.told] == ["warning", "critical"]


def test_a_page_that_has_outlasted_its_cause_does_not_swallow_its_return(scene):
    for name in "ab":
        scene.send(name, model=name, common_cause="blind")
    scene.wait(60)
    scene.send("a", 1, "resolved", model="a")
    scene.send("b", 1, model="b", summary="b-0 has exited")
    scene.wait(3600)
    assert scene.told[-1].data.folded == ["b: engine_stall on chat-0", "a: engine_stall on chat-0 (ended)"]
    assert scene.told[-1].data.summary == "b-0 has exited. This is a separate fault, so the page stays open"
    scene.send("again", model="a", common_cause="blind")
    scene.wait(2)
    assert scene.story == ["firing a", "updated a", "firing again"]


def test_a_page_that_ends_while_it_is_gathered_is_still_told(scene):
    for sequence, status in enumerate(("firing", "resolved")):
        for name in "ab":
            scene.send(name, sequence, status, model=name, node="gpu-1")
    assert scene.story == ["firing a", "resolved a"]


@pytest.mark.slow
def test_a_long_storm_is_a_few_pages_and_one_digest_of_the_rest(scene):
    everything = [(f"m{number}-{rule}", f"m{number}", rule) for rule in OVERLOAD_RULES for number in range(60)]
    for name, model, rule in everything:
        scene.send(name, model=model, rule=rule)
        scene.wait(6)
    digests = [each for each in scene.told if each.data.rule == "digest"]
    assert (len(scene.pages), len({each.id for each in digests})) == (10 + 4 + 1, 1)
    assert {*scene.pages, *digests[-1].data.incident_ids} == {name for name, _, _ in everything}
    for name, model, rule in everything:
        assert not scene.is_empty
        scene.send(name, 1, "resolved", model=model, rule=rule)
    assert sorted(each.id for each in scene.told if each.data.is_resolved) == sorted(scene.pages)


def test_a_storm_swallows_no_other_kind_of_fault_nor_a_worse_one_nor_the_next_storm(scene):
    scene.send("came-and-went", severity="warning")
    scene.send("came-and-went", 1, "resolved", severity="warning")
    for number in range(1, 15):
        scene.send(f"first{number}", rule="queue_growth", severity="warning")
    scene.send("worse", rule="queue_growth")
    scene.send("hang", severity="warning")
    scene.wait(2)
    assert scene.pages[10:] == ["worse", "hang", "first10"]
    scene.wait(600)
    for number in range(15):
        scene.send(f"second{number}", rule="queue_growth", severity="warning")
    scene.wait(2)
    assert scene.pages[13:] == [f"second{number}" for number in range(11)]


def test_each_receiver_gets_a_fleets_trouble_in_its_own_way(pagerduty, slack, webhook):
    lost = [finding(f"d{n}", model=f"m{n}", common_cause="blind", summary="s1 reaches nothing") for n in range(20)]
    with Direct(pd=pagerduty.table(), chat=slack.table(), bot=webhook.table()) as direct:
        direct.send(*lost)
        eventually(lambda: pagerduty.taken and slack.taken)
        direct.send(*(finding(f"d{n}", 1, "resolved", model=f"m{n}") for n in range(20)))
        webhook.wait_for(40)
    [[page, end]] = pagerduty.pages
    assert (page["summary"].startswith("s1 reaches nothing. 20 incidents with a common cause"), end) == (True, None)
    assert [b"m19: engine_stall" in body for body in slack.taken] == [True, True]
    assert webhook.taken[:20] == lost


def test_folding_can_be_turned_off_and_its_limit_set(pagerduty, slack):
    with Direct(pd=pagerduty.table(fold=False), chat=slack.table(max_pages=1)) as direct:
        direct.send(*(finding(f"n{number}", model=f"m{number}", node=f"gpu-{number // 2}") for number in range(12)))
        pagerduty.wait_for(12)
    assert len(pagerduty.pages) == 12
    assert [json.loads(body)["text"].split(": ")[1] for body in slack.taken] == ["engine_stall on node gpu-0", "digest"]


@pytest.mark.slow
def test_the_largest_page_fits_each_receiver(pagerduty, slack):
    with Direct(pd=pagerduty.table(), chat=slack.table()) as direct:
        direct.send(*(finding(f"{n:0128}", model=f"{n}{'🔥&' * 250}", common_cause="x") for n in range(1500)))
        eventually(lambda: pagerduty.requests and slack.requests)
    assert len(pagerduty.taken) == len(slack.taken) == 1
    assert pagerduty.pages[0][0]["custom_details"]["folded"][-1] == "and 1200 more groups"


@pytest.mark.parametrize(("fault_id", "pages"), [("burn", ["burn"]), (None, ["burn", "queue"])])
def test_the_incident_that_explains_an_objectives_page_takes_it_over(scene, fault_id, pages):
    of_objective = {"rule": "objective_burn", "scope": "group", "pod": None, "objective": "fast-start"}
    scene.send("burn", **of_objective)
    scene.wait(120)
    scene.send("queue", rule="queue_growth", fault_id=fault_id)
    scene.wait(5)
    assert (scene.pages, scene.told[-1].data.rule) == (pages, "queue_growth")
    scene.send("queue", 1, "resolved", rule="queue_growth")
    scene.send("burn", 1, "resolved", **of_objective)
    assert (scene.story[-1], scene.is_empty) == ("resolved burn", True)
