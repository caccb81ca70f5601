"""From a page's link onwards, in Chromium, on `watch` and on the Kafka path."""

import json
import math
import signal
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.broker import free_port
from tests.browser import find_chromium, opened_page
from tests.charts import drawn_plot
from tests.inferwatch.console.site import TOKEN, ask, console_of, stall
from tests.processes import eventually, http_get, run
from tests.servers import serving, vllm_body
from tests.streams.notify.stand_ins import stand_in, write_config
from tests.truth import recording_of

MODEL, POD, TEAM = "<img src=x onerror=alert(1)>", '"><script>alert(2)</script>', "a&b <i>"


@contextmanager
def fleet(tmp_path, port, pagerduty):
    """Three pods, of which the second and third hang when they are told to."""
    hung_at = dict.fromkeys(("/0", "/1", "/2"), math.inf)

    def body(request):
        return vllm_body(8, tokens=round(100 * min(time.time(), hung_at[request.path])), model=MODEL)

    with serving(body) as address:
        lines = [
            f'[console]\nurl = "http://localhost:{port}"\n[groups]\npass_on = ["team"]',
            '[links]\ngrafana = "https://grafana.example/d/x?var-pod={pod}"',
            "[rules.engine_stall]\nwarning_seconds = 2\ncritical_seconds = 2",
        ]
        for number, name in enumerate(("chat-0", POD, "chat-2")):
            labels = f'{{team = "{TEAM}", node = "gpu-{number}"}}'
            lines.append(f'[[targets]]\nurl = "{address}/{number}"\nname = {json.dumps(name)}\nlabels = {labels}')
        yield (
            write_config(tmp_path / "inferwatch.toml", "\n".join(lines), pd=pagerduty.table(**{"labels.team": TEAM})),
            hung_at,
        )


def go_from_the_page_to_a_case(port, config, hung_at, pagerduty, tmp_path):
    eventually(lambda: "serving" in http_get(port, "/api/v1/groups", Authorization=f"Bearer {TOKEN}")[1])
    hung_at["/1"] = time.time()
    pagerduty.wait_for(1)
    trigger = json.loads(pagerduty.taken[0])
    links = {each["text"]: each["href"] for each in trigger["links"]}
    assert links["grafana"] == "https://grafana.example/d/x?var-pod=%22%3E%3Cscript%3Ealert%282%29%3C%2Fscript%3E"
    with opened_page() as page:
        page.goto(links["console"])
        page.get_by_label("Your name").fill("Ann")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(f"Engine stalled: {POD}")
        assert [each for each in page.complaints if "401" not in each] == []
        page.complaints.clear()
        expect(page.locator("figure .legend").first).to_contain_text(POD)
        drawn_plot(page).hover()
        expect(page.locator(".readings.named")).to_contain_text(POD)

        page.get_by_role("button", name="Acknowledge", exact=True).click()
        page.get_by_role("button", name="Acknowledge it").click()
        expect(page.locator(".silence")).to_contain_text("Looking into it, by Ann")
        eventually(lambda: pagerduty.actions[-1] == f"acknowledge {trigger['dedup_key']}")

        page.get_by_role("button", name="Silence", exact=True).click()
        page.get_by_label(f"Pod {POD}").check()
        page.locator("#silence").get_by_label("Reason").fill("<b>drain</b>")
        page.keyboard.press("Enter")
        expect(page.locator(".silence").first).to_contain_text(f"Silenced by pod {POD}: <b>drain</b>")

        with page.expect_download() as download:
            page.get_by_role("link", name="Keep as a test").click()
        download.value.save_as(tmp_path / "case.zip")
        result = run("test", tmp_path / "case.zip", "--config", config)
        assert (result.returncode, f"engine_stall on {POD}" in result.stdout) == (0, True), result

        for name, heading in (
            ("Runbook", "engine_stall"),
            ("Silences", "Silences"),
            ("Fleet", "1 open critical"),
            (MODEL, MODEL),
        ):
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.locator("h1")).to_contain_text(heading)
            assert page.locator("img, main script, [onerror]").count() == 0
        expect(page.locator("#open")).to_contain_text("silenced")
        expect(page.locator("figure .legend").first).to_contain_text(POD)

        # Without a reload. Silenced or not, whoever was paged hears of the end.
        hung_at["/1"] = math.inf
        expect(page.locator("#closed")).to_contain_text("Engine stalled")
        eventually(lambda: pagerduty.actions[-1] == f"resolve {trigger['dedup_key']}")
        assert page.complaints == []
        assert {url.split("/")[2] for url in page.requested} == {f"localhost:{port}"}
    return trigger["dedup_key"]


def find_the_hang_in_the_charts(port, incident_id):
    with opened_page(extra_http_headers={"Authorization": f"Bearer {TOKEN}"}) as page:
        page.goto(f"http://localhost:{port}/incidents/{incident_id}")
        plot, data = drawn_plot(page), json.loads(page.get_attribute(".chart-set", "data-set"))
        (start_ms, end_ms), marks = data["axis"], dict(data["marks"])
        area, share = plot.locator(".nsewdrag").bounding_box(), (marks["detected"] - start_ms) / (end_ms - start_ms)
        page.mouse.move(area["x"] + share * area["width"], area["y"] + 20)
        expect(page.locator(".readings.named p").first).to_have_text(f"0{POD}")
        assert page.complaints == []


def check_after_a_restart(port, incident_id, hung_at, pagerduty, *where):
    """The URL, the charts and the silence last, and an incident that outlasts its silence is then sent."""

    def api(path):
        status, text = http_get(port, f"/api/v1/{path}", Authorization=f"Bearer {TOKEN}")
        return json.loads(text) if status == 200 else None

    eventually(lambda: (api(f"incidents/{incident_id}") or {}).get("state") == "resolved")
    find_the_hang_in_the_charts(port, incident_id)
    posts, hung_at["/1"] = len(pagerduty.taken), time.time()
    (again,) = eventually(
        lambda: [each for each in api("incidents?state=open") or () if each["severity"] == "critical"]
    )
    (silence,) = (
        each
        for each in map(json.loads, run("silence", "list", "--json", *where).stdout.splitlines())
        if each["kind"] == "silence"
    )
    assert (again["silence_ids"], len(pagerduty.taken)) == ([silence["id"]], posts)
    assert ", ended " in run("silence", "end", silence["id"], *where).stdout
    eventually(lambda: pagerduty.actions[posts:] == [f"trigger {again['id']}"])


@pytest.fixture(autouse=True)
def _token(monkeypatch, _no_settings_from_the_environment):
    monkeypatch.setenv("INFERWATCH_CONSOLE_TOKEN", TOKEN)


def test_on_watch(processes, tmp_path):
    find_chromium()
    port = free_port()
    with stand_in("pagerduty") as pagerduty, fleet(tmp_path, port, pagerduty) as (config, hung_at):
        command = ("watch", "--config", config, "--interval", 0.5, "--console", port, "--state", tmp_path / "state")
        watch = processes.start(*command)
        incident_id = go_from_the_page_to_a_case(port, config, hung_at, pagerduty, tmp_path)
        assert (watch.stop(), "Traceback" in watch.log) == (0, False)
        processes.start(*command)
        check_after_a_restart(port, incident_id, hung_at, pagerduty, "--console", f"localhost:{port}")


def test_on_the_kafka_path(kafka, processes, tmp_path):
    port = free_port()
    with stand_in("pagerduty") as pagerduty, fleet(tmp_path, port, pagerduty) as (config, hung_at):
        commands = [("console", "--console", port), ("notify",), ("detect",), ("scrape", "--interval", 0.5)]
        console, notify, *_ = (processes.start_on(kafka, *each, "--config", config) for each in commands)
        incident_id = go_from_the_page_to_a_case(port, config, hung_at, pagerduty, tmp_path)
        assert (notify.stop(), console.stop(signal.SIGKILL), "Traceback" in console.log) == (0, -signal.SIGKILL, False)
        _, notify = (processes.start_on(kafka, *each, "--config", config) for each in commands[:2])
        notify.wait_for_log("delivering from")
        where = ("--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)
        check_after_a_restart(port, incident_id, hung_at, pagerduty, *where)


def test_on_a_phone_in_the_dark_by_keyboard_until_the_console_is_gone():
    with opened_page(viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        with console_of(stall()) as console:
            for path in (
                f"groups/{console.group_id}",
                f"incidents/{console.incident_id}",
                "silences",
                "runbooks/engine_stall",
                "",
            ):
                page.goto(f"{console.url}/{path}")
                expect(page.locator("[data-drawing]")).to_have_count(0)
                assert page.evaluate("document.documentElement.scrollWidth") == 360, path
            assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 23, 29)"
            page.keyboard.type("/nothing")
            expect(page.locator("#groups")).to_contain_text("No group matches")
            page.get_by_role("searchbox").fill("chat-1")
            link = page.get_by_role("link", name="Engine stalled")
            expect(link).to_be_visible()
            page.keyboard.press("Tab")
            console.store.own_time_ms += 15_000
            expect(page.locator("#open")).to_contain_text("for 3 min 35 s")
            expect(link).to_be_focused()
            assert page.complaints == []
        expect(page.get_by_role("alert")).to_contain_text("The console does not answer. What you see is from")
        assert page.evaluate("getComputedStyle(document.querySelector('main')).opacity") == "0.5"


def test_a_recording_and_the_demo_have_a_console(processes, monkeypatch):
    monkeypatch.delenv("INFERWATCH_CONSOLE_TOKEN")
    of_recording, of_demo = free_port(), free_port()
    started = [
        processes.start("console", recording_of("recordings/stall-a"), "--console", of_recording),
        processes.start("demo", "--console", of_demo),
    ]
    (incident,) = json.loads(eventually(lambda: http_get(of_recording, "/api/v1/incidents")[1]))
    assert (incident["rule"], incident["state"]) == ("engine_stall", "resolved")
    assert not ask(of_recording, "/api/v1/groups").json[0]["stale"]
    eventually(lambda: "data-chart" in ask(of_recording, f"/incidents/{incident['id']}").text)
    eventually(
        lambda: "7 pods in 3 groups" in http_get(of_demo, "/")[1] or "Engine stalled" in http_get(of_demo, "/")[1]
    )
    assert [each.stop(signal.SIGINT) for each in started] == [0, 0]
