"""`inferwatch notify` on a real broker."""

import signal
from datetime import UTC, datetime

from streams.publish.rehearsal import publish_rounds
from tests.processes import eventually, http_get, metric
from tests.streams.notify.stand_ins import ROOT, SECRETS, URL_SECRET, finding
from tests.topics import rounds_in


def test_a_replayed_stall_stays_active_in_alertmanager_until_it_recovers(site, processes, alertmanager, pagerduty):
    rounds = list(rounds_in(ROOT / "tests/data/cases/not-admitting.scrapes.jsonl.xz"))
    stalled = [round_ for round_ in rounds if round_.time_ms < rounds[0].time_ms + 400_000]
    tables = {"am": {"kind": "alertmanager", "url": alertmanager.url}, "pd": pagerduty.table(rules=["engine_stall"])}

    def stalls():
        return alertmanager.alerts(alertname="engine_stall", pod="chat-0")

    publish_rounds(stalled, site.kafka)
    notify = site.notify(**tables)
    processes.start_on(site.kafka, "detect")
    eventually(lambda: [alert["labels"]["severity"] for alert in stalls()] == ["critical"] and pagerduty.taken)
    assert notify.stop() == 0
    [before] = stalls()
    # The resolve timeout is a second.
    eventually(lambda: (datetime.now(UTC) - datetime.fromisoformat(before["updatedAt"])).total_seconds() > 2)
    assert [alert["status"]["state"] for alert in stalls()] == ["active"]

    site.notify(**tables)
    eventually(lambda: stalls()[0]["endsAt"] > before["endsAt"])
    assert [(alert["labels"], alert["startsAt"]) for alert in stalls()] == [(before["labels"], before["startsAt"])]
    publish_rounds(rounds[len(stalled) :], site.kafka)
    eventually(lambda: not stalls() and len(pagerduty.taken) == 2)
    assert [action.split()[0] for action in pagerduty.actions] == ["trigger", "resolve"]


def test_a_first_start_pages_for_what_is_open_and_a_restart_repeats_nothing(site, webhook):
    calmed, still_open = finding("calmed", 1, severity="warning"), finding("open", 1)
    unconfirmed, ancient = finding("unconfirmed"), finding("ancient", 4, age_seconds=10**7)
    past = [finding("over"), finding("open"), finding("over", 1, "resolved"), finding("over"), still_open]
    site.write(*past, finding("calmed"), calmed, unconfirmed, age_seconds=7200)
    for event in (calmed, still_open, ancient, finding("over")):
        site.keep_open(event)
    site.keep_open(unconfirmed, -60)

    notify = site.notify(it=webhook.table(min_severity="critical"))
    webhook.wait_for(2)
    site.write(b"", b"[1]", b"\xff", b'{"type": "inferwatch.finding.firing", "data": {}}', finding("a\r\nb"))
    site.write(finding("open", 2, severity="info"))
    webhook.wait_for(3)
    assert webhook.taken[:2] == [still_open, ancient]
    assert notify.log.count("not a finding") == 5
    site.keep_open(unconfirmed)
    webhook.wait_for(4)
    assert notify.stop() == 0

    site.write(finding("open", 1), finding("over"), finding("open", 3, "resolved", "info"))
    site.write(finding("ancient", 5, "resolved"), finding("calmed", 2, "resolved", "warning"))
    site.notify(it=webhook.table(rules=["queue_growth"]))
    site.write(finding("last", rule="queue_growth"))
    eventually(lambda: "last-0" in webhook.ids)
    assert webhook.ids == ["open-1", "ancient-4", "open-2", "unconfirmed-0", "open-3", "ancient-5", "last-0"]


def test_a_worker_that_races_through_old_samples_pages_only_for_what_lasts(site, webhook):
    site.notify(it=webhook.table())
    site.write(
        finding("over", age_seconds=70_000),
        finding("lasts", age_seconds=65_000),
        finding("over", 1, "resolved", age_seconds=60_000),
        finding("lasts", 1, age_seconds=50_000),
    )
    webhook.wait_for(1)
    site.write(finding("lasts", 2, "resolved"))
    webhook.wait_for(2)
    assert webhook.ids == ["lasts-1", "lasts-2"]


def test_a_finding_is_as_old_as_the_worker_says_whatever_the_scrapers_clock(site, pagerduty):
    def came_and_went(name, behind_seconds, **freshness):
        """Such an incident pages nobody if it is held as part of a backlog."""
        events = (
            finding(name, n, status, age_seconds=behind_seconds) for n, status in enumerate(("firing", "resolved"))
        )
        site.write_aged(*events, **freshness)

    site.notify(pd=pagerduty.table(max_pages=3))
    came_and_went("backlog", 3600, age_ms=3_600_000)
    came_and_went("backlog-of-a-fast-clock", 0, age_ms=360_000)
    came_and_went("rehearsal", 3600, age_ms=3_600_000, is_rehearsal=True)
    for name, behind_seconds in (("slow", 360), ("fast", -360), ("very-slow", 7200)):
        came_and_went(name, behind_seconds, age_ms=200)
    # The limit on pages counts those of all scrapers by one clock.
    site.write_aged(finding("fourth"), age_ms=200)
    eventually(lambda: "trigger fourth" in pagerduty.actions)
    paged = [
        f"{action} {name}" for name in ("rehearsal", "slow", "fast", "very-slow") for action in ("trigger", "resolve")
    ]
    assert pagerduty.actions == [*paged, "trigger fourth"]
    assert pagerduty.pages[-1][0]["class"] == "digest"


def test_a_dead_receiver_keeps_its_own_position_through_a_crash(site, webhook, pagerduty, slack):
    webhook.trouble, pagerduty.trouble = (lambda _: 401), (lambda _: 503)
    tables = {"bot": webhook.table(), "pd": pagerduty.table(), "chat": slack.table()}
    notify = site.notify("--verbose", **tables)
    site.write(finding("old", age_seconds=3600), finding("old", 1, "resolved", age_seconds=3600), age_seconds=3600)
    site.write(finding("a"))
    eventually(lambda: metric(notify.port, 'inferwatch_notifications_total{notifier="chat",outcome="delivered"}') == 3)
    eventually(lambda: metric(notify.port, 'inferwatch_notifier_oldest_pending_seconds{notifier="bot"}') >= 3600)
    assert http_get(notify.port, "/readyz")[0] == 200
    notify.stop(signal.SIGKILL)
    assert not any(secret in notify.log for secret in (URL_SECRET, *SECRETS.values()))

    webhook.trouble = pagerduty.trouble = lambda _: None
    site.notify(**tables)
    eventually(lambda: len(webhook.taken) == 3 and "trigger a" in pagerduty.actions)
    assert webhook.ids == ["old-0", "old-1", "a-0"]
    assert pagerduty.actions == ["resolve old", "trigger a"]


def test_of_two_processes_one_delivers_and_the_other_takes_over(site, webhook):
    both = [site.notify(it=webhook.table()), site.notify(it=webhook.table())]
    eventually(lambda: any("standing by" in each.log for each in both))
    site.write(finding("a"), finding("b"))
    [active] = eventually(lambda: [each for each in both if metric(each.port, "inferwatch_notifications_total") == 2])
    assert active.stop() == 0
    site.write(finding("a"), finding("a", 1, "resolved"))
    webhook.wait_for(3)
    assert webhook.ids == ["a-0", "b-0", "a-1"]
