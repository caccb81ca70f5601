"""The HTML report: what it says, what it draws, and how it behaves in a browser."""

import gc
import html
import json
import re
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from detectors.fleet import Fleet
from detectors.incidents.findings import rfc3339
from detectors.rules import RULES
from detectors.rules.threshold import Threshold
from detectors.samples import GroupKey
from detectors.settings import Settings
from detectors.verdicts import Advice
from detectors.window.budgets import Objective
from inferwatch.report import incidents, recorder, rendering
from inferwatch.report.page import Report
from inferwatch.report.wording import evidence_row
from tests.browser import opened_page
from tests.charts import chart_set, drag_across, drawn_plot, drawn_ranges, pieces, series
from tests.detectors.faults import FAULTS
from tests.processes import eventually, run
from tests.scenes import REFUSED, START_MS, Engine, Pod, during, judge, pod, rounds_of
from tests.truth import entries_of


def report_of(rounds, settings=None, since_second=0):
    settings = settings or Settings()
    report, fleet, held_back = Report("a title", settings), Fleet(settings), []
    for round_ in rounds:
        held_back += judge([round_], fleet=fleet)
        if round_.time_ms >= START_MS + since_second * 1000:
            report.observe(round_, fleet.groups.get(round_.group))
            while held_back:
                report.add(held_back.pop(0).to_event())
    return report


def page_of(*parts, **options):
    return report_of(rounds_of(parts, **options)).render()


def words(page):
    return " ".join(
        html.unescape(re.sub(r"<style>.*?</style>|<script.*?</script>|<[^>]*>", "", page, flags=re.S)).split()
    )


def headline(page):
    return re.search("<h1>(.*)</h1>", page)[1]


def article(page, rule=""):
    return next(each for each in page.split("<article")[1:] if f"rule <code>{rule}" in each)


def figures(page, rule=""):
    return re.findall("<figure.*?</figure>", article(page, rule), flags=re.S)


def stall(start=200, end=500, **values):
    return pod(pace=during(start, end, 0, 1), **values)


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "cause"), FAULTS)
def test_the_first_chart_of_each_fault_shows_a_change(rule, cause):
    fault = FAULTS[rule, cause]
    # An idle engine had no tokens to lose, and the scenes have no histogram of queue time.
    index = int(cause in ("idle_with_clients", "queue"))
    page = page_of(*fault.parts(), seconds=fault.found_by + 20)
    figure = figures(page, rule)[index]
    lines = [[value for value in each["values"] if value is not None] for each in series(figure)]
    if rule == "rollout_regression":  # A new pod has no past, and stands out from the others.
        lines = [[value for line in lines for value in line]]
    change = max(max(line) - min(line) for line in lines if line) / max(max(line) for line in lines if line)
    # Errors in a GPU's memory show in no signal while the pod still serves.
    assert (change > 0.2) == ((rule, cause) != ("gpu_fault", "memory"))
    assert [name for name, _ in chart_set(article(page, rule))["marks"]][:2] == ["began", "detected"]
    assert RULES[rule].title in words(page)


def test_the_faults_cover_every_rule():
    assert {rule for rule, _ in FAULTS} == set(RULES)


def test_an_incident_is_shown_from_onset_to_end():
    page = page_of(stall(), pod(), pod())
    assert headline(page) == "1 critical incident, now closed"
    for expected in ("Time without progress", "Detected after 20 s", "Updated", "Recovered", "2 other pods"):
        assert expected in words(page)
    times, marks = chart_set(page)["times"], dict(chart_set(page)["marks"])
    flat = [at for at, value in zip(times, series(figures(page)[0])[0]["values"], strict=True) if value == 0]
    assert (min(flat), max(flat)) == pytest.approx((marks["began"], marks["closed"]), abs=20_000)
    assert "There is no data" not in words(page)
    assert page == page_of(stall(), pod(), pod())


def test_what_is_still_open_is_said_and_what_began_earlier():
    page = report_of(rounds_of([stall(end=9999), pod()]), since_second=400).render()
    assert headline(page) == "1 critical incident, still open at the end"
    assert "Began, before the replayed range" in words(page)
    assert "while this incident was under way. The charts cannot show how it began." in words(page)
    assert chart_set(page)["gaps"] == [[START_MS + 195_000, START_MS + 400_000]]
    assert pieces(series(figures(page)[0])[0]["values"])


@pytest.mark.parametrize(
    ("rounds", "expected"),
    [
        (lambda: rounds_of([pod()]), "No incidents found"),
        (list, "Cannot tell: there was no usable data"),
        (lambda: rounds_of([pod(problem=REFUSED)], 300), "Cannot tell: there was no usable data"),
        (lambda: rounds_of([pod()], 20), "Cannot tell: there was too little data"),
        (lambda: rounds_of([pod(), pod(problem=REFUSED)], 300), "No incidents found, but some data is missing"),
        (lambda: (all_ := rounds_of([pod()]))[:50] + all_[150:], "No incidents found, but some data is missing"),
    ],
)
def test_silence_is_not_taken_for_health(rounds, expected):
    assert headline(report_of(rounds()).render()) == expected


def test_failed_scrapes_missing_rounds_and_counter_resets_are_gaps():
    rounds = rounds_of([stall(400, 600, problem=during(150, 165, REFUSED, None), restarts_at=(220,))])
    lines = pieces(series(figures(report_of(rounds[:58] + rounds[64:]).render(), "engine_stall")[0])[0]["values"])
    assert len(lines) == 4
    assert len({value for line in lines for value in line}) == 2  # Its steady rate, and none.


def test_an_engine_is_drawn_against_its_siblings():
    page = page_of(Pod([Engine(), Engine(running=during(200, 500, 24, 8)), Engine()]), pod())
    assert "chat-0, engine 12 other engines" in words(figures(page, "engine_imbalance")[0])


def test_another_faulty_pod_does_not_widen_the_band_of_a_large_group():
    page = page_of(stall(), stall(), *(pod() for _ in range(20)), seconds=240)
    figure = figures(page)[0]
    assert "21 other pods, median and middle 90%" in words(figure)
    assert len({value for edge in series(figure)[-1]["band"] for value in edge} - {None}) == 1


def test_a_fault_on_many_pods_is_drawn_against_the_rest():
    page = page_of(*(stall() for _ in range(12)), *(pod() for _ in range(3)), seconds=300)
    assert "12 affected pods, median3 other pods, median and range" in words(figures(page)[0])


@pytest.mark.parametrize("is_rate", [False, True])
def test_a_rule_of_the_user_s_own_is_drawn_with_its_limit(is_rate):
    rule = Threshold(name="cuts", metric="cuts_total", is_rate=is_rate, limit=2, advice=Advice((), ("Run `a<b`.",)))
    rounds = rounds_of([pod()], 400)
    for round_ in rounds:
        late_seconds = max(0, round_.sequence * 5 - 200)
        round_.pods[0].watched = {"cuts": 4 * late_seconds if is_rate else 4 * bool(late_seconds)}
    page = report_of(rounds, Settings(thresholds=(rule,))).render()
    [figure] = figures(page)
    assert "limit: 2" in words(figure)
    assert ("per second" in figure) == is_rate
    assert series(figure)[0]["values"][-1] == 4
    assert "Run <code>a&lt;b</code>." in page


@pytest.mark.parametrize(
    ("key", "value", "row"),
    [
        ("kv_usage_high", 0.962, ("KV cache in use (busiest)", "96.2%")),
        ("usual_token_gap_seconds", 0.054, ("Inter-token latency (usually)", "54 ms")),
        ("api_server_cpu_share", 0.962, ("API server CPU share", "96.2%")),
        ("peers_queueing", 2, ("Peers queueing", "2")),
        ("tokens_per_second", 1234.5, ("Tokens generated", "1,234/s")),
        ("not_yet_invented_seconds", 3700, ("Not yet invented", "1 h 1 min")),
    ],
)
def test_evidence_has_names_and_units(key, value, row):
    assert evidence_row(key, value) == row


def test_a_clock_that_is_set_back_does_not_break_it():
    rounds = rounds_of([stall(), pod()])
    rounds[60:] = [replace(each, time_ms=each.time_ms - 3_600_000) for each in rounds[60:]]
    assert figures(report_of(rounds).render())


@pytest.mark.slow
def test_memory_and_size_do_not_grow_with_the_recording(monkeypatch):
    monkeypatch.setattr(incidents, "MAX_LISTED", 25)
    for module in (recorder, rendering):
        monkeypatch.setattr(module, "MAX_CHARTED", 3)
    first, *_, last = (finding.to_event()["data"] for finding in judge(rounds_of([stall()])))
    report, sizes_bytes = Report("a day", Settings()), []

    def add(data, number, now_ms, **changes):
        since = rfc3339(now_ms - 600_000)
        ids = {"incident_id": str(number), "fault_id": str(number)}
        report.add({"time": rfc3339(now_ms), "data": data | ids | {"since": since} | changes})

    for round_ in rounds_of([pod(), pod()], 86_400, 30):
        report.observe(round_)
        number, phase = divmod(round_.sequence, 20)
        if round_.sequence == 25:
            add(first, "lasting", round_.time_ms, severity="critical")
        if phase in (5, 10):
            add(first if phase == 5 else last, number, round_.time_ms)
        if round_.sequence % 1440 == 1439:
            sizes_bytes.append(held_bytes(report))
    page = report.render()
    assert sizes_bytes[1] < 1.1 * sizes_bytes[0]
    assert headline(page) == "145 incidents, 1 still open at the end"
    assert "lists 25 of the 145 incidents" in words(page)
    assert page.count("<article") == 25
    assert page.count('class="charts"') == 3
    lasting = chart_set(next(each for each in page.split("<article") if "<code>lasting" in each))
    (first_range, (start_ms, end_ms)), *_ = lasting["ranges"]
    assert (first_range, sum(start_ms <= at <= end_ms for at in lasting["times"])) == ("The start", 36)
    assert lasting["gaps"] == []
    assert len(page.partition("<script")[0]) < 150_000


def held_bytes(root):
    """Of all the data that it refers to."""
    sizes_bytes, pending = {}, [root]
    while pending:
        each = pending.pop()
        if id(each) not in sizes_bytes and not callable(each):
            sizes_bytes[id(each)] = sys.getsizeof(each)
            pending += gc.get_referents(each)
    return sum(sizes_bytes.values())


def test_names_with_markup_stay_text_in_a_browser(tmp_path):
    name = "</svg></title><script>console.error(1)</script><img src=x.png> $\\frac{$ {{7*7}} 模型 \"'&amp;" + "x" * 150
    model = "<style>@import 'y.css';</style><b onmouseover=alert(1)>$x^$"
    recording, path = tmp_path / "<i>.jsonl", tmp_path / "report.html"
    with recording.open("w") as file:
        for entry in entries_of("recordings/queue-kv-a"):
            entry["pod"] = name
            entry["body"] = re.sub('model_name="[^"]*"', f'model_name="{model}"', entry.get("body") or "")
            print(json.dumps(entry), file=file)
    result = run("replay", recording, "--report", path)
    assert result.returncode == 0, result.stderr
    assert "Glyph" not in result.stderr

    with opened_page(offline=True) as page:
        page.goto(path.as_uri())

        assert page.inner_text("h1") == "1 fault (2 incidents), now closed"
        assert "<i>.jsonl" in page.title()
        assert name in page.inner_text("figure .legend")
        assert model in page.inner_text(".groups")
        drawn_plot(page).hover()
        expect(page.locator(".readings.named")).to_contain_text(name)
        assert page.locator("main script, img, main style, [onmouseover]").count() == 0
        assert page.locator("path.js-line").first.bounding_box()["width"] > 200
        page.click("article .index a")
        assert "Queue growing" in page.inner_text("article:target h2")
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.complaints == []
    assert page.requested == [path.as_uri()]


def test_the_charts_of_an_incident_share_a_cursor_a_zoom_and_a_range_and_are_drawn_when_seen(tmp_path):
    path = tmp_path / "report.html"
    path.write_text(page_of(stall(), stall(400, 700), stall(600, 850), *(pod() for _ in range(5))))
    with opened_page(offline=True, viewport={"width": 1200, "height": 700}, timezone_id="Asia/Tokyo") as page:
        page.goto(path.as_uri())
        first, plot = page.locator("article").first, drawn_plot(page)
        drawn_plot(page, 3).hover()
        expect(first.locator(".cursor:visible")).to_have_count(4)
        assert page.locator("article").last.locator("svg").count() == 0

        plot.hover()
        expect(first.locator(".readings.named")).to_contain_text(re.compile(r"14:\d\d:\d\d UTC0chat-0"))
        whole = first.locator("output").inner_text()
        drag_across(page, plot, 0.4, 0.6)
        expect(first.locator("output")).not_to_have_text(whole)
        start, _, end, _ = first.locator("output").inner_text().split()
        eventually(lambda: [(a[11:19], b[11:19]) for a, b in drawn_ranges(first)] == [(start, end)])
        assert whole[:8] < start < end < whole[12:]

        first.get_by_role("button", name="Reset zoom").click()
        expect(first.locator("output")).to_have_text(whole)
        first.get_by_role("button", name="Last 5 min").click()
        expect(first.locator("output")).to_have_text("14:19:50 to 14:24:50 UTC")
        plot.press("ArrowLeft")
        expect(first.locator(".readings.named")).to_contain_text("14:24:50 UTC")

        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator(".js-plotly-plot").count() == page.locator(".plot").count()
    assert (page.complaints, page.requested) == ([], [path.as_uri()])


def test_control_characters_are_shown_as_escapes():
    page = page_of(stall(), seconds=300, group=GroupKey("a\u202eb\ud800"))
    assert "a\\u202eb\\ud800" in page
    assert page.encode()


def test_the_charts_follow_a_fault_that_spreads():
    pods = [stall(200 if number < 10 else 400, 900) if number < 30 else pod() for number in range(40)]
    assert set(re.findall(r"\d+ affected pods", page_of(*pods, seconds=600, interval=10))) == {"30 affected pods"}


@pytest.mark.parametrize(("siblings", "named"), [(0, "chat-0"), (1, "chat-0, engine 0")])
def test_an_engine_is_named_only_if_its_pod_has_others(siblings, named):
    hung = Pod([Engine(pace=during(200, 500, 0, 1)), *(Engine() for _ in range(siblings))])
    assert re.search(r": ([^<:]*)</h2>", page_of(hung, pod(), seconds=300).split("<article")[1])[1] == named


def test_without_an_incident_it_gives_objectives_headroom_and_the_rollout():
    values = {"running": 40, "cache": 0.5, "bounds": (0.25, 1, 5), "slow_share": 0.02, "cap": 64}
    parts = [pod(revision="v1", **values), pod(revision="<v2>", present=lambda second: second >= 200, **values)]
    settings = Settings(objectives=((Objective("fast-start", "first_token", 0.95, 1.0), None),))
    page = report_of(rounds_of(parts, 900, 15), settings).render()
    assert (headline(page).startswith("No incidents"), "<v2>" in page) == (True, False)
    assert re.search(r"chat: fast-start ?.* TTFT under 1 s 95% 98% ", words(page))
    assert re.search(r"Lowest headroom .*16\.0 2\d\.\d .*concurrency cap ?2 \(had 2\)", words(page))
    assert "Rollout on chat: <v2> serves as well as v1" in words(page)
    assert "Requests per second, and the group" in page
