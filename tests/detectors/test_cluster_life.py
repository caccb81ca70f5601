"""What happens all day on a cluster, from each pod's listing through the round builder to findings."""

from dataclasses import dataclass, field, replace

import pytest

from detectors.fleet import Fleet
from detectors.samples import PodSample, PodState, Scraper
from detectors.settings import Settings
from streams.parsing.reading import Reading
from streams.scraping.grouping import GroupLabels, RoundBuilder, Scrape
from streams.scraping.targets import Listing
from tests.detectors.test_laws import restored
from tests.scenes import REFUSED, SCRAPER, START_MS, at, during, fired, judge, pod, rounds_of, second_of, story

NEVER = 10**9
TWIN = Scraper("scraper-b", "boot-1")


@dataclass
class Life:
    """The seconds at which a pod is created, answers, is told to stop and is gone."""

    name: str
    created: int = 0
    answers: int = 0
    stops: int = NEVER
    gone: int = NEVER
    state: dict = field(default_factory=dict)
    engine: dict = field(default_factory=dict)

    def __post_init__(self):
        self._pod = pod(**self.engine)

    def scrape(self, second, labels):
        keys = {"uid": str(self.created), "ready": self.answers == 0 or second >= self.answers + 10}
        state = PodState(**keys | {key: at(value, second) for key, value in self.state.items()})
        is_up = self.answers <= second < self.stops + 40
        result = Reading({"org/chat": self._pod.sample(self.name, second, 5)}) if is_up else REFUSED
        return Scrape(self.name, labels, result, None, Listing(state, second >= self.stops))


def live(*lives, seconds=1500, labels=None, fleet=None):
    builder, rounds = RoundBuilder(GroupLabels(), SCRAPER, 5000), []
    labels = labels or {"model": "chat-label"}
    for sequence, second in enumerate(range(0, seconds, 5)):
        scrapes = [life.scrape(second, labels) for life in lives if life.created <= second < life.gone]
        builder.remove_all_but({builder.pod_id(scrape.pod, labels) for scrape in scrapes})
        rounds += builder.build(START_MS + second * 1000, sequence, scrapes)
    return judge(rounds, fleet=fleet)


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 8])
@pytest.mark.parametrize("style", ["surge", "unavailable", "same name"])
def test_a_rolling_deploy_raises_nothing(replicas, style):
    lives, load_seconds = [], 300
    for number in range(replicas):
        stops = 1000 + number * (load_seconds + (75 if style == "same name" else 15))
        created = stops + {"surge": -load_seconds - 15, "unavailable": 0, "same name": 60}[style]
        answers, name = created + load_seconds, f"old-{number}" if style == "same name" else f"new-{number}"
        lives += [
            # Its engine stops first, with requests still counted.
            Life(f"old-{number}", stops=stops, gone=stops + 60, engine={"pace": during(stops, NEVER, 0, 1)}),
            Life(name, created, answers, engine={"running": during(0, answers + 15, 0, 8)}),
        ]
    assert story(live(*lives, seconds=answers + 400)) == []


@pytest.mark.parametrize("labels", [{"model": "chat-label"}, {"workload": "chat"}])
def test_a_pod_that_never_answers_is_in_its_peers_group(labels):
    (finding,) = live(Life("a"), Life("b", 100, NEVER), labels=labels)
    assert (finding.group.model, finding.diagnosis.severity) == ("org/chat", "warning")


def test_it_is_not_taken_for_the_router_that_has_its_model_label():
    scrapes = [Scrape("router", {"model": "chat"}, Reading(kind="router")), Scrape("a", {"model": "chat"}, REFUSED)]
    rounds = RoundBuilder(GroupLabels(), SCRAPER, 5000).build(0, 1, scrapes)
    assert {round_.pods[0].pod: round_.group.model for round_ in rounds} == {"a": "chat", "router": None}


def test_it_joins_them_once_one_answers():
    findings = live(Life("a", 0, 200), Life("b", 0, NEVER))
    assert [(f.group.model, f.diagnosis.severity) for f in findings] == [("org/chat", "warning")]


def test_waiting_for_a_node_and_an_image_takes_nothing_from_the_grace():
    stages = {"scheduled": during(0, 1000, False, True), "started": during(0, 1500, False, True)}
    assert live(Life("a"), Life("b", 100, 2000, state=stages), seconds=2200) == []


def test_a_lone_pod_that_gets_no_node_is_reported_but_has_no_users_to_page_for():
    (finding,) = live(Life("a", 0, NEVER, state={"scheduled": False, "waiting_reason": "Unschedulable"}))
    assert (finding.diagnosis.severity, "Unschedulable" in finding.diagnosis.summary) == ("warning", True)


def crashing():
    return Life("b", 0, NEVER, state={"restarts": lambda second: second // 60, "exit_reason": "OOMKilled"})


def test_a_crash_loop_that_never_answers_is_one_finding():
    fleet = Fleet(Settings())
    (finding,) = live(Life("a"), crashing(), fleet=fleet)
    assert (finding.rule, second_of(finding), "OOMKilled" in finding.diagnosis.summary) == ("restart_loop", 180, True)
    (group,), (saved,) = fleet.groups.values(), restored(fleet).groups.values()
    assert saved.window.pods["b"].life == group.window.pods["b"].life


def test_a_crash_loop_of_the_only_pod_gets_no_grace():
    assert story(live(crashing(), seconds=300)) == [
        "target_down firing never_answered warning",
        "restart_loop firing repeated_restarts warning",
    ]


def test_a_restart_that_both_see_counts_once():
    twice = Life("a", state={"restarts": lambda second: min(2, second // 200)}, engine={"restarts_at": (200, 400)})
    assert live(twice) == []


def test_a_pod_replaced_under_its_name_inherits_nothing():
    stalled = Life("a", gone=400, engine={"pace": during(200, NEVER, 0, 1)})
    assert story(live(stalled, Life("a", 400, 800), Life("b")))[2:] == ["engine_stall removed"]


def test_an_unready_pod_is_named_as_the_cause():
    unready = Life("c", state={"ready": during(300, 800, False, True)}, engine={"running": during(300, 800, 0, 8)})
    firing, resolved = live(Life("a"), Life("b"), unready)
    assert (firing.diagnosis.cause, resolved.resolution) == ("starved_replica", "recovered")
    assert firing.diagnosis.summary.endswith("c is unready")


def test_a_new_pod_may_answer_for_a_while_before_it_is_ready():
    def late(ready):
        return Life("b", 100, 200, state={"ready": lambda s: s >= ready}, engine={"running": during(0, ready, 0, 8)})

    assert live(Life("a"), late(600)) == []
    assert fired(live(Life("a"), late(NEVER))) == [("replica_imbalance", "starved_replica")]


def test_a_group_with_no_ready_pod_is_critical():
    findings = live(Life("a", state={"ready": during(300, 800, False, True)}))
    assert story(findings) == ["endpoints_unready firing pods_unready critical", "endpoints_unready recovered"]


def two_scrapers(of_first, of_second):
    """Each function says by pod and second whether that scraper lists it, or gives another sample."""
    mixed = []
    for round_ in rounds_of([pod() for _ in range(4)]):
        second = (round_.time_ms - START_MS) / 1000
        for scraper, lists in ((SCRAPER, of_first), (TWIN, of_second)):
            said = [(sample, lists(number, second)) for number, sample in enumerate(round_.pods)]
            pods = [sample if listed is True else listed for sample, listed in said if listed]
            mixed.append(replace(round_, scraper=scraper, pods=pods))
    return judge(mixed)


@pytest.mark.parametrize("first_pods", [1, 2, 3])
def test_a_split_group_is_reported_until_it_is_mended(first_pods):
    findings = two_scrapers(lambda n, second: n < first_pods or second > 500, lambda n, _: n >= first_pods)
    assert story(findings) == ["telemetry_gap firing split_group warning", "telemetry_gap recovered"]


def test_a_redundant_pair_is_no_split():
    assert two_scrapers(lambda n, second: n < 3 or second > 230, lambda n, second: n < 3 or second > 200) == []
    deleted = PodSample("chat-3", problem=REFUSED)
    assert two_scrapers(lambda n, s: n < 3 or s < 200, lambda n, s: n < 3 or s < 200 or deleted) == []
