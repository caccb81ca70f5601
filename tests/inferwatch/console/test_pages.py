"""The screens, without a browser."""

import math
import re
import time
from dataclasses import replace
from html import unescape
from urllib.parse import urlencode, urljoin

import pytest

from detectors.rules import RULES
from detectors.samples import GroupKey
from detectors.settings import Settings
from inferwatch.config import load_config
from inferwatch.console.chart_data import case_span_ms, chart_step_ms
from inferwatch.console.incidents import MAX_CLOSED, IncidentTracker
from inferwatch.console.local_feed import LocalFeed
from inferwatch.history.store import History
from inferwatch.report.wording import clock
from streams.notify.notice import Notice
from streams.telemetry import Telemetry
from tests.charts import chart_set, series
from tests.detectors.faults import FAULTS
from tests.inferwatch.console.site import console_of, feed_of, stall
from tests.processes import eventually
from tests.scenes import REFUSED, START_MS, during, pod, rounds_of
from tests.streams.notify.stand_ins import finding

FORM = {"Content_Type": "application/x-www-form-urlencoded"}


def drawn(console, path):
    return eventually(lambda: "data-drawing" not in (text := console(path).text) and text)


def one_fault_of_each_rule():
    return list({rule: (rule, cause) for rule, cause in FAULTS}.values())


@pytest.mark.slow
@pytest.mark.parametrize("fault", one_fault_of_each_rule(), ids="/".join)
def test_each_rules_incident_has_its_page_with_charts(fault):
    config = replace(load_config(None), rules=Settings())
    with console_of(rounds_of(FAULTS[fault].parts(), FAULTS[fault].end + 200, interval=15), config) as console:
        incident = next(each for each in console.store.incidents.listed() if each.data.rule == fault[0])
        page = drawn(console, f"/incidents/{incident.id}")
        assert RULES[fault[0]].title in unescape(page)
        assert "<figure" in page
        assert f"/runbooks/{fault[0]}" in page


def keep_only(console, is_kept):
    """Makes the archive lose all rounds but those of some seconds."""
    rounds = console.store.archive.rounds
    console.store.archive.rounds = lambda *range_: (
        each for each in rounds(*range_) if is_kept((each.time_ms - START_MS) / 1000)
    )


@pytest.mark.parametrize(
    ("is_kept", "said"),
    [
        (lambda _: True, None),
        (lambda _: False, "from 14:14:55 to {closed}, which is the whole time of this incident."),
        (lambda at: at > 400, "from 14:14:55 to {closed}, which is the whole time of this incident. The lines below"),
        (lambda at: at < 60, "from 14:14:55 to {closed}, which is the whole time of this incident. The lines below"),
        (
            lambda at: at >= 200,
            "from 14:14:55 to 14:16:40, while this incident was under way. The charts cannot show how",
        ),
        (lambda at: not 150 < at < 250, "from 14:15:50 to 14:17:30, while this incident was under way.<"),
    ],
    ids=["all", "none", "later", "earlier", "the end", "a gap"],
)
def test_an_incidents_charts_cover_its_own_time_and_say_which_of_it_has_no_data(is_kept, said):
    with console_of(stall(end=300, seconds=600)) as console:
        keep_only(console, is_kept)
        incident = console.store.incidents.listed()[0]
        said = said and said.format(closed=clock(incident.resolved_ms))
        for page in (
            drawn(console, f"/incidents/{incident.id}"),
            console(f"/api/v1/incidents/{incident.id}/report").text,
        ):
            assert f"There is no data {said}" in page if said else "There is no data" not in page
            if "data-set=" in page:
                start_ms, end_ms = chart_set(page)["axis"]
                assert start_ms <= incident.since_ms < incident.resolved_ms <= end_ms


def test_without_the_statuses_of_its_time_demand_comes_from_the_samples_and_the_limit_from_the_finding():
    fault = next(each for (rule, _), each in FAULTS.items() if rule == "saturation_forecast")
    with console_of(rounds_of(fault.parts(), fault.found_by + 20, interval=15)) as console:
        console.store.groups[console.group_id].headroom.clear()
        incident = next(each for each in console.store.incidents.listed() if each.data.rule == "saturation_forecast")
        figure = re.search("<figure.*?</figure>", drawn(console, f"/incidents/{incident.id}"), re.S)[0]
    assert series(figure)[0]["values"][-1] == pytest.approx(incident.data.evidence["arrivals_per_second"], rel=0.2)
    assert ("limit (no data)" in figure, "limit in the finding: " in figure) == (True, True)


def test_every_link_between_the_pages_leads_somewhere():
    with console_of(stall()) as console:
        seen, unseen = set(), {"/"}
        while unseen:
            seen.add(path := unseen.pop())
            answer = console(path)
            assert answer.status == 200, path
            links = re.findall(r'(?:href|src)="(?!data:)([^"#?]+)', answer.text) if "/api/" not in path else []
            unseen |= {urljoin(path, link) for link in links} - seen
    assert {f"/runbooks/{rule}" for rule in RULES} <= seen
    assert len([path for path in seen if path.startswith(("/groups/", "/incidents/", "/api/"))]) == 4


def test_the_fleet_is_worst_first_and_can_be_searched():
    fleets = {
        "a-well": [pod(), pod()],
        "b-blind": [pod(problem=during(295, 999, REFUSED, None))],
        "c-hung": [pod(), pod(pace=during(100, 999, 0, 1))],
    }
    rounds = [each for name, pods in fleets.items() for each in rounds_of(pods, 300, group=GroupKey(name))]
    with console_of(rounds) as console:

        def groups(query=""):
            return re.findall(
                r'badge \w+">([\w ]+)</span>\s*<div><a href="./groups/[^"]+">([\w-]+)', console(f"/{query}").text
            )

        assert groups() == [("critical", "c-hung"), ("no data", "b-blind"), ("ok", "a-well")]
        assert [name for _, name in groups("?q=CHAT-1")] == ["c-hung", "a-well"]
        assert [name for _, name in groups("?q=stall+chat-1")] == ["c-hung"]
        assert "No group matches" in console("/?q=nothing").text


def test_a_huge_group_has_a_small_page_that_shows_the_pod_in_trouble_and_why_it_is_no_incident_yet():
    pods = [*(pod() for _ in range(399)), pod(waiting=during(50, 999, 139, 0))]
    with console_of(rounds_of(pods, 60)) as console:
        page = drawn(console, f"/groups/{console.group_id}")
        assert re.findall(r'#charts" title="[^"]*">([\w-]+)', page)[0] == "chat-399"
        assert re.search(r"queue_growth</a>\s*<td>[^<]*139", page)
        assert len(page) < 100_000
        assert "399 other pods" in drawn(console, f"/groups/{console.group_id}?pod=chat-7")


def test_a_form_silences_by_label_or_says_what_is_wrong():
    with console_of(stall()) as console:
        fields = {"pod": "", "model": " chat ", "label": "team = search", "for_seconds": "1800", "reason": "drain"}
        assert console("/silences", "POST", urlencode(fields), **FORM).headers["Location"] == "./silences"
        assert "model chat, team=search" in console("/silences").text
        refused = console("/silences", "POST", urlencode(fields | {"model": "", "label": ""}), **FORM)
        assert (refused.status, "Say what to match" in refused.text) == (400, True)
        assert console("/silences", "POST", b"reason=Ren\xe9", **FORM).status == 400


def test_whatever_a_stranger_writes_to_the_topic_has_a_page():
    least = {"evidence": {"running": None}, "rule": "new_rule", "links": {"x": "javascript:alert(1)"}}
    with console_of([]) as console:
        console.store.incidents.take(Notice(finding("a", 7, "resolved", **least), 0), math.inf)
        console.store.incidents.take(Notice(finding("b", 3, since="0001-01-02T00:00:00Z", **least), 0), 0)
        for path in ("/", "/incidents/a", "/incidents/b", "/api/v1/incidents/b/report", "/api/v1/incidents"):
            assert (answer := console(path)).status == 200, path
            assert "/api/" in path or "javascript" not in answer.text
        assert "It may be over" in console("/incidents/b").text


def test_events_in_any_order_make_one_incident_and_few_are_kept():
    incidents = IncidentTracker()
    for sequence in [30, *range(29, -1, -1), 4]:
        status, severity = "resolved" if sequence == 30 else None, "critical" if sequence == 15 else "warning"
        incidents.take(Notice(finding("a", sequence, status, severity), sequence), math.inf)
    incident = incidents.get("a")
    assert (incident.state(time.time()), incident.worst_severity, incident.worsened_at_seconds) == (
        "resolved",
        "critical",
        15,
    )
    assert [each.data.sequence for each in incident.notices] == [0, 1, 2, 3, 4, 25, 26, 27, 28, 29, 30]
    incidents.take(Notice(finding("open"), 0), math.inf)
    for number in range(MAX_CLOSED):
        incidents.take(Notice(finding(f"n{number}", 1, "resolved"), 0), math.inf)
    assert (incidents.get("a"), incidents.get("open").id) == (None, "open")


def test_a_restart_keeps_the_incidents_and_doubts_those_that_the_detectors_have_lost(tmp_path):
    before, after = (LocalFeed(load_config(None), "watch", None, Telemetry(), History(tmp_path)) for _ in range(2))
    for event in (finding("over"), finding("over", 1, "resolved"), finding("lost"), kept := finding("kept")):
        before.take_event(event)
    after.resume([Notice(kept, 0)])
    states = {each.id: each.state(time.time()) for each in after.store.incidents.listed()}
    assert states == {"over": "resolved", "lost": "unknown", "kept": "open"}
    assert [each.id for each in after.store.open_incidents()] == ["kept"]


def test_what_is_read_for_a_huge_group_is_bounded():
    incident = feed_of(stall()).store.incidents.listed()[0]
    assert incident.since_ms - case_span_ms(incident, 3).start == 20 * 60_000
    assert (len(span := case_span_ms(incident, 2_000)) // 5_000, incident.detected_ms in span) == (150, True)
    assert [chart_step_ms(900_000, pods, 5_000) for pods in (3, 300, 2_000)] == [5_000, 5_000, 40_000]
