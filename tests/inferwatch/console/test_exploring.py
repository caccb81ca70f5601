"""Looking around in the console, in Chromium: its charts, its live refresh, its search and its layout on a phone."""

import re
from contextlib import contextmanager
from dataclasses import replace

from playwright.sync_api import expect

from detectors.fleet import Fleet
from detectors.status import status_of
from inferwatch.config import load_config
from inferwatch.console.server import Listener, serving
from streams.judging import encode_finding
from tests.browser import opened_page
from tests.charts import drag_across, drawn_plot, drawn_ranges
from tests.inferwatch.console.site import Console, console_of, feed_of, stall
from tests.processes import eventually
from tests.scenes import START_MS, during, pod, rounds_of

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
PREFIX = "llama-3-1-70b-instruct-decode-7d9f8b6c5d-"
# Every word of an element's text that the browser has broken over two lines, other than at a hyphen.
BROKEN_WORDS = r"""(root) => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), broken = [];
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\w+/g)) {
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
  return broken;
}"""


@contextmanager
def live_console(rounds, second):
    """A console that has seen the rounds up to that second, and a function that shows it those up to a later one."""
    config, feed, unseen = load_config(None), feed_of([]), list(rounds)
    fleet = Fleet(config.rules)

    def go_on(until_second):
        while unseen and unseen[0].time_ms <= START_MS + until_second * 1000:
            feed.take_round(round_ := unseen.pop(0))
            for finding in fleet.on_round(round_).findings:
                feed.take_event(encode_finding(finding))
            status = status_of(fleet.groups[round_.group], config.rules)
            feed.store.own_time_ms = round_.time_ms
            feed.store.take_statuses({status.id: status})

    go_on(second)
    listener = Listener("0", config.console)
    with serving(listener, feed.store):
        yield Console(feed.store, listener.socket.getsockname()[1]), go_on


def refresh(page):
    """As when its tab is shown again, which saves waiting for the timer."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_a_refresh_keeps_the_zoom_the_charts_and_a_selected_name_and_still_shows_an_escalation(monkeypatch):
    monkeypatch.setattr("inferwatch.console.chart_cache._FRESH_SECONDS", 0)
    with live_console(stall(), 130) as (console, go_on), opened_page() as page:
        page.goto(console.url)
        expect(page.locator("#open .badge")).to_have_text("warning")
        page.locator("#open li p").first.evaluate("""(summary) => {
          const text = summary.firstChild, start = text.data.indexOf("chat-1");
          getSelection().setBaseAndExtent(text, start, text, start + 6);
        }""")
        go_on(220)
        refresh(page)
        expect(page.locator("#open .badge")).to_have_text("critical")
        assert page.evaluate("String(getSelection())") == "chat-1"

        page.get_by_role("link", name="Engine stalled").click()
        plot, shown = drawn_plot(page), page.locator("output")
        whole, picture = shown.inner_text(), plot.locator("svg").first.element_handle()
        drag_across(page, plot, 0.4, 0.7)
        expect(shown).not_to_have_text(whole)
        zoomed, before = shown.inner_text(), plot.get_attribute("data-chart")
        go_on(280)
        eventually(lambda: refresh(page) or page.wait_for_timeout(100) or plot.get_attribute("data-chart") != before)
        assert (shown.inner_text(), picture.evaluate("(svg) => svg.isConnected")) == (zoomed, True)
        eventually(lambda: [f"{a[11:19]} to {b[11:19]} UTC" for a, b in drawn_ranges(page)] == [zoomed])
        plot.dblclick()
        expect(shown).to_have_text("14:13:20 to 14:18:00 UTC")
        assert page.complaints == []
        assert {url.split("/")[2] for url in page.requested} == {f"127.0.0.1:{console.port}"}


def test_a_group_leads_with_the_condition_that_its_queue_has_yet_to_meet():
    pods = [pod(waiting=during(300, 900, 236, 0)) for _ in range(3)]
    with live_console(rounds_of(pods, 340), 335) as (console, _), opened_page() as page:
        page.goto(console.url)
        waiting = page.locator("[data-label=Waiting]")
        expect(waiting).to_have_text("708")
        assert re.fullmatch(r"M0,30( \d+,30)+( \d+,0)+", waiting.locator("path").get_attribute("d"))
        expect(page.locator("[data-label='Replicas needed']")).to_contain_text(re.compile(r"\(has 3|unknown"))

        page.get_by_role("link", name="chat", exact=True).click()
        row = page.locator("#open tr", has_text="queue_delay")
        expect(row).to_be_in_viewport()
        expect(row.locator(".badge")).to_have_text("pending")
        expect(row).to_contain_text("but the queue has lasted for 30 s of the 60 s needed")
        page.get_by_role("link", name="Last 6 h").click()
        drawn_plot(page)
        expect(page.locator("#charts")).to_contain_text("no samples of this group from before")


def test_the_report_of_a_hang_has_the_hang_of_a_peer_that_began_eight_minutes_earlier(tmp_path):
    pods = [pod(pace=during(120, 9999, 0, 1)), pod(pace=during(600, 9999, 0, 1)), *(pod() for _ in range(4))]
    with console_of(rounds_of(pods, 720)) as console, opened_page() as page:
        page.goto(console.url)
        page.get_by_role("link", name="Engine stalled: chat-1").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the report").click()
        download.value.save_as(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("article h2")).to_contain_text(["Engine stalled: chat-0", "Engine stalled: chat-1"])
        drawn_plot(page)
        assert (page.locator(".missing").count(), page.complaints) == (0, [])


def test_a_search_finds_a_group_by_its_incident_and_opens_it_with_the_pod_chosen():
    rounds = rounds_of([pod(pace=during(100, 999, 0, 1)), *(pod() for _ in range(24))], 150)
    with console_of(rounds) as console, opened_page() as page:
        page.goto(console.url)
        page.get_by_role("searchbox").fill("stalled")
        expect(page.locator("#groups")).to_contain_text("Found: chat-0")
        expect(page.locator("#open")).to_contain_text("Engine stalled: chat-0")

        page.get_by_role("searchbox").fill("chat-2")
        expect(page.locator("#groups")).to_contain_text("Found: chat-2")
        page.get_by_role("link", name="chat", exact=True).click()
        expect(page.locator("#pods tr[aria-current] a")).to_have_text("chat-2")
        expect(page.locator("figure .legend").first).to_have_text(re.compile(r"^chat-2\s*24 other pods"))
        expect(page.get_by_role("searchbox")).to_have_value("chat-2")


def test_a_phone_shows_whole_words_the_canary_and_what_to_do_and_scrolls_over_a_chart():
    canary = pod(revision="5c6b7f9d8", present=lambda second: second >= 200)
    rounds = rounds_of(
        [pod(revision="7d9f8b6c5d", pace=during(400, 999, 0, 1)), pod(revision="7d9f8b6c5d"), canary], 500
    )
    for round_ in rounds:
        round_.pods[:] = [
            replace(each, pod=f"{PREFIX}x{each.pod[-1]}k9q", node="gke-production-h100-pool-3f2a91bc-7xq2")
            for each in round_.pods
        ]
    with console_of(rounds) as console, opened_page(**PHONE) as page:
        for path in ("", f"groups/{console.group_id}", f"incidents/{console.incident_id}"):
            page.goto(f"{console.url}/{path}")
            expect(page.locator("[data-drawing]")).to_have_count(0)
            assert page.locator("body").evaluate(BROKEN_WORDS) == [], path
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
            if path.startswith("groups"):
                row = page.locator("#pods tr", has_text="canary")
                expect(row).to_contain_text(f"{PREFIX}x2k9q")
                expect(row.get_by_text("5c6b7f9d8")).to_be_visible()
        expect(page.locator(".advice li").first).to_be_in_viewport(ratio=1)

        plot = drawn_plot(page)
        plot.tap()
        expect(page.locator(".readings.named")).to_contain_text(f"{PREFIX}x0k9q")
        box, before, session = plot.bounding_box(), page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for kind, rise in (("touchStart", 0), *(("touchMove", 20 * n) for n in range(1, 6))):
            finger = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2 - rise}
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        eventually(lambda: page.evaluate("scrollY") > before)
        expect(page.get_by_role("button", name="Reset zoom")).to_be_disabled()
        page.get_by_role("button", name="Zoom in").click()
        expect(page.get_by_role("button", name="Reset zoom")).to_be_enabled()
        assert page.complaints == []
