"""What people do in the console, in Chromium: sign in, acknowledge, silence, and call an incident wrong."""

import json
import math
import re
import signal
import time
import zipfile
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect

from detectors.incidents.findings import rfc3339
from streams.kafka.topics import ensure_topics
from streams.notify.notice import Notice
from tests.broker import free_port
from tests.browser import find_chromium, opened_page
from tests.inferwatch.console.site import TOKEN, ask, console_of, stall
from tests.processes import eventually, http_get, run
from tests.servers import serving, vllm_body
from tests.streams.notify.stand_ins import Direct, finding, stand_in, write_config
from tests.topics import write_records

BEARER = {"Authorization": f"Bearer {TOKEN}"}
IMBALANCE = {"rule": "replica_imbalance", "scope": "group", "pod": "chat-2", "affected": ["chat-0", "chat-1"]}
IMBALANCE |= {"starved": [{"pod": "chat-0"}, {"pod": "chat-1"}]}


@contextmanager
def page_that_stays_at_home(**options):
    with opened_page(**options) as page:
        yield page
        assert {urlsplit(url).hostname for url in page.requested} - {None} == {"127.0.0.1"}
        # Chromium also complains of each answer with an error status.
        assert [each for each in page.complaints if not re.search(r"status of 40[01]", each)] == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, url, name):
    page.context.clear_cookies()
    page.goto(url)
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")


def acknowledge(page):
    press(page, "Acknowledge")
    press(page, "Acknowledge it")


def test_the_demo_opens_on_a_fault(processes):
    find_chromium()
    demo = processes.start("demo", "--console", free_port())
    url = eventually(lambda: re.search(r"Open (http\S+)", demo.output))[1]
    with page_that_stays_at_home() as page:
        # The first answer, and not one that the page has fetched since.
        first = page.goto(url).text()
        assert ("Engine stalled" in first, "No open incidents" in first) == (True, False)
        assert not any(each["stale"] for each in page.request.get(f"{url}/api/v1/groups").json())
        page.get_by_role("link", name="Engine stalled").first.click()
        acknowledge(page)
        expect(page.locator(".history")).to_contain_text(re.compile("Detected.*Acknowledged.*Still open", re.S))
    assert (demo.stop(signal.SIGINT), "Traceback" in demo.log) == (0, False)


def test_each_acknowledgement_is_shown_and_sent_once():
    with console_of([], token=TOKEN) as console, stand_in("slack") as slack, page_that_stays_at_home() as page:
        console.store.incidents.take(Notice(event := finding("a"), time.time()), math.inf)
        with Direct(silences=console.store.silences, slack=slack.table()) as direct:
            direct.send(event)
            slack.wait_for(1)
            sign_in(page, f"{console.url}/incidents/a", "Ann")
            press(page, "Acknowledge")
            # A double tap sends the form twice, and the second may arrive before the first is saved.
            page.evaluate("""() => {
                const form = document.getElementById("acknowledge");
                const send = () => fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))});
                return Promise.all([send(), send()]);
            }""")
            press(page, "Acknowledge it")
            expect(page.locator(".silence")).to_have_text([re.compile("Looking into it, by Ann")])

            sign_in(page, f"{console.url}/incidents/a", "Bob")
            press(page, "Acknowledge")
            page.locator("#acknowledge").get_by_label("For").select_option("1800")
            press(page, "Acknowledge it")
            expect(page.locator(".silence")).to_have_text([re.compile("by Ann"), re.compile("by Bob")])
            expect(page.locator(".history .person")).to_have_count(2)
            eventually(lambda: b"Bob" in slack.taken[-1])

            # The end of the later one does not make the earlier one news.
            page.locator(".silence", has_text="by Bob").get_by_role("button", name="End now").click()
            expect(page.locator(".silence")).to_have_count(1)
            direct.send(finding("b", model="code"))
            eventually(lambda: b"in code" in slack.taken[-1])
    assert re.findall(rb'"(\w+): Looking into it"', b"".join(slack.taken)) == [b"Ann", b"Bob"]


def test_a_silence_is_previewed_before_it_is_accepted():
    with console_of(stall()) as console, page_that_stays_at_home() as page:
        silences, preview = console.store.silences, page.locator("#preview")
        console.store.incidents.take(Notice(finding("uneven", **IMBALANCE), time.time()), math.inf)
        page.goto(f"{console.url}/incidents/uneven")
        press(page, "Silence")
        part = "It covers only a part of replica_imbalance on chat-2, so that incident is not silenced. Silence chat-1"
        expect(page.locator(".scope", has_text="Pod chat-0")).to_contain_text(part)
        page.get_by_label("Pod chat-0").check()
        page.locator("#silence").get_by_label("Reason").fill("drain")
        press(page, "Add the silence")
        expect(preview).to_contain_text(part)
        expect(page.get_by_role("button", name="Add it anyway")).to_be_visible()

        # A changed match is previewed again.
        page.get_by_label("Pod").fill("caht-*")
        press(page, "Add it anyway")
        expect(preview).to_contain_text("It matches nothing")
        page.get_by_label("Pod").fill("chat-*")
        press(page, "Add it anyway")
        expect(preview).to_contain_text("It covers 2 open incidents")
        expect(preview).to_contain_text("It matches 3 pods: chat-0, chat-1 and chat-2.")
        assert silences.records() == []

        press(page, "Add the silence")
        expect(page.locator(".silence")).to_contain_text("Silenced by pod chat-*: drain")
        assert page.url == f"{console.url}/incidents/uneven"
        assert [len(console.store.silences_of(each)) for each in console.store.open_incidents()] == [1, 1]


def test_a_silence_with_a_mistake_comes_back_as_it_was_typed():
    with console_of(stall()) as console, page_that_stays_at_home(viewport={"width": 360, "height": 700}) as page:
        page.goto(f"{console.url}/silences")
        typed = {"Pod": '"><b>chat-1', "Rule": "engine_stal", "Label": "team", "Reason": " "}
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        page.get_by_label("For").select_option("14400")
        for message, label, mended in (
            ("Give a reason, so that others know why these pages are silenced.", "Reason", "drain"),
            ("Give a label as NAME=VALUE, such as team=search.", "Label", ""),
            ("There is no rule engine_stal; did you mean engine_stall?", "Rule", "engine_stall"),
        ):
            press(page, "Preview")
            expect(page.locator("#mistake")).to_have_text(message)
            expect(page.locator("#mistake")).to_be_in_viewport()
            assert {each: page.get_by_label(each).input_value().strip() for each in typed} == {
                each: text.strip() for each, text in typed.items()
            }
            assert page.get_by_label("For").input_value() == "14400"
            page.get_by_label(label).fill(mended)
            typed[label] = mended
        press(page, "Preview")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        press(page, "Add it anyway")
        expect(page.locator("#active")).to_contain_text('pod "><b>chat-1, rule engine_stall: drain')


def test_signing_in_keeps_the_link_and_the_name_until_signing_out(caplog):
    with console_of(stall(), token=TOKEN) as console, page_that_stays_at_home() as page:
        link = f"{console.url}/groups/{console.group_id}?pod=chat-1&pod=chat-2&q=a%26b+c"
        page.goto(link)
        page.get_by_label("Your name").fill('Zoë "B."')
        page.get_by_label("Token").fill(TOKEN[:-1])
        press(page, "Sign in")
        expect(page.locator("#failure")).to_have_text("That is not the console's token.")
        expect(page.get_by_label("Your name")).to_have_value('Zoë "B."')
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{TOKEN}\n")
        expect(page).to_have_url(link)
        expect(page.locator("header")).to_contain_text('Zoë "B."')

        press(page, "Sign out")
        expect(page.locator("h1")).to_have_text("Sign in")
        assert (page.goto(link).status, page.context.cookies()) == (401, [])
    assert (caplog.text.count("refused a wrong token from 127.0.0.1"), TOKEN[:-1] in caplog.text) == (1, False)


def intervene(page, url):
    sign_in(page, url, "Ann")
    acknowledge(page)
    press(page, "Silence")
    page.get_by_label("Pod chat-1").check()
    page.locator("#silence").get_by_label("Reason").fill("<b>drain</b>")
    press(page, "Add the silence")
    expect(page.locator(".silence")).to_have_count(2)
    sign_in(page, url, "Bob")
    page.locator(".silence", has_text="drain").get_by_role("button", name="End now").click()
    expect(page.locator(".silence")).to_have_count(1)
    for _ in range(2):
        with page.expect_navigation():
            press(page, "This was wrong")
    expect(page.locator(".silence.wrong")).to_contain_text("Marked as wrong by Bob")


def check_the_history(page, port, incident_id, *where):
    """Of an incident that has closed, on its page, in its report and in the API."""
    path = f"/api/v1/incidents/{incident_id}"
    eventually(lambda: '"state":"resolved"' in http_get(port, path, **BEARER)[1])
    done = ask(port, path, **BEARER).json["interventions"]
    assert [(each["kind"], each["author"], each["ended_by"]) for each in done] == [
        ("acknowledgement", "Ann", None),
        ("silence", "Ann", "Bob"),
        ("wrong", "Bob", None),
    ]
    rows = [
        r"\d\d:\d\d:\d\d\s*Acknowledged by Ann for 2 h: Looking into it",
        r"Silenced by Ann \(it matches pod chat-1\): <b>drain</b>",
        r"Silence ended early by Bob",
        r"Marked as wrong by Bob\.",
    ]
    page.goto(f"http://127.0.0.1:{port}/incidents/{incident_id}")
    expect(page.locator(".history .person")).to_have_text([re.compile(each) for each in rows])
    expect(page.locator(".history tr").last).to_contain_text("Closed")
    page.goto("about:blank")
    page.set_content(ask(port, f"{path}/report", **BEARER).text)
    expect(page.locator(".history .person")).to_have_text([re.compile(each) for each in rows])

    listed = map(json.loads, run("silence", "list", "--all", "--json", *where).stdout.splitlines())
    for silences in (listed, ask(port, "/api/v1/silences?ended=true", **BEARER).json):
        assert [each["kind"] for each in silences] == ["acknowledgement", "silence"]


def test_what_people_did_outlasts_the_incident_and_a_kill_of_watch(processes, tmp_path, monkeypatch):
    monkeypatch.setenv("INFERWATCH_CONSOLE_TOKEN", TOKEN)
    port, hung_at = free_port(), {"/0": math.inf, "/1": math.inf}

    def body(request):
        return vllm_body(8, tokens=round(100 * min(time.time(), hung_at[request.path])))

    def open_incidents():
        status, text = http_get(port, "/api/v1/incidents?state=open", **BEARER)
        return [each for each in json.loads(text) if each["severity"] == "critical"] if status == 200 else []

    with page_that_stays_at_home() as page, serving(body) as address:
        lines = ["[rules.engine_stall]\nwarning_seconds = 2\ncritical_seconds = 2"]
        lines += [f'[[targets]]\nurl = "{address}/{number}"\nname = "chat-{number}"' for number in range(2)]
        config = write_config(tmp_path / "inferwatch.toml", "\n".join(lines))
        command = ("watch", "--config", config, "--interval", 0.5, "--console", port, "--state", tmp_path / "state")
        watch = processes.start(*command)
        eventually(lambda: "serving" in http_get(port, "/api/v1/groups", **BEARER)[1])
        hung_at["/1"] = time.time()
        (incident,) = eventually(open_incidents)
        intervene(page, f"http://127.0.0.1:{port}/incidents/{incident['id']}")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the case").click()
        with zipfile.ZipFile(download.value.path()) as case:
            assert b"marked as wrong" in case.read(case.namelist()[-1])
        page.goto("about:blank")
        assert watch.stop(signal.SIGKILL) == -signal.SIGKILL
        hung_at["/1"] = math.inf
        processes.start(*command)
        check_the_history(page, port, incident["id"], "--console", port)


def test_what_people_did_outlasts_the_incident_and_a_kill_of_a_console_on_kafka(kafka, processes, monkeypatch):
    monkeypatch.setenv("INFERWATCH_CONSOLE_TOKEN", TOKEN)
    port, where = free_port(), ("--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)
    ensure_topics(kafka, kafka.topics)
    write_records(kafka, kafka.alerts_topic, [finding("a", pod="chat-1")])
    write_records(kafka, kafka.open_topic, [with_expiry(finding("a", pod="chat-1"))])
    console = processes.start_on(kafka, "console", "--console", port)
    with page_that_stays_at_home() as page:
        eventually(lambda: http_get(port, "/api/v1/incidents/a", **BEARER)[0] == 200)
        intervene(page, f"http://127.0.0.1:{port}/incidents/a")
        page.goto("about:blank")
        assert console.stop(signal.SIGKILL) == -signal.SIGKILL
        preview = run("silence", "add", "--pod", "chat-*", "--for", "1h", "--reason", "x", "--dry-run", *where)
        assert preview.stdout == "It covers 1 open incident: engine_stall on chat-1.\n"
        write_records(kafka, kafka.alerts_topic, [finding("a", 1, "resolved", pod="chat-1", resolution="recovered")])
        processes.start_on(kafka, "console", "--console", port)
        check_the_history(page, port, "a", *where)


def with_expiry(event):
    """As the open topic has it."""
    return json.dumps(json.loads(event) | {"expirytime": rfc3339(round(time.time() + 900) * 1000)}).encode()
