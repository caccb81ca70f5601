"""A page's link after `watch --state` was killed."""

import json
import math
import signal
import time

from playwright.sync_api import expect

from tests.broker import free_port
from tests.browser import find_chromium, opened_page
from tests.charts import drawn_plot, series
from tests.inferwatch.console.test_browser import POD, fleet
from tests.processes import eventually, http_get, metric, run
from tests.streams.notify.stand_ins import stand_in


def test_the_link_leads_to_the_charts_of_the_hang_though_no_console_ran_then(processes, tmp_path):
    find_chromium()
    port, health, state = free_port(), free_port(), tmp_path / "state"
    with stand_in("pagerduty") as pagerduty, fleet(tmp_path, port, pagerduty) as (config, hung_at):
        command = ("watch", "--config", config, "--interval", 0.5, "--state", state, "--listen", health)
        watch = processes.start(*command)
        eventually(lambda: metric(health, "inferwatch_rounds_total") >= 5)
        hung_at["/1"] = time.time()
        pagerduty.wait_for(1)
        rounds = metric(health, "inferwatch_rounds_total")
        eventually(lambda: metric(health, "inferwatch_rounds_total") > rounds + 1)
        watch.stop(signal.SIGKILL)

        hung_at["/1"] = math.inf
        processes.start(*command, "--console", port)
        eventually(lambda: http_get(port, "/")[0] == 200)
        (link,) = (each["href"] for each in json.loads(pagerduty.taken[0])["links"] if each["text"] == "console")
        with opened_page() as page:
            page.goto(link)
            expect(page.locator("h1")).to_contain_text(f"Engine stalled: {POD}")
            drawn_plot(page)
            tokens = next(each["values"] for each in series(http_get(port, link.partition(str(port))[2])[1]))
            known = [each for each in tokens if each is not None]
            assert known[0] > 50
            assert 0 in known
            assert page.complaints == []
            assert {url.split("/")[2] for url in page.requested} == {f"localhost:{port}"}
        assert json.loads(run("review", "--state", state, "--json").stdout)["offenders"][0]["pod"] == POD
