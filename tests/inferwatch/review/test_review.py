import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from detectors.fleet import Fleet
from detectors.scales import DAY_MS, HOUR_MS
from detectors.settings import Settings
from detectors.window.hours import Harm, Hour
from inferwatch.config import load_config
from inferwatch.review import page
from inferwatch.review.builder import Scope, review_of
from inferwatch.review.faults import requests_harmed
from inferwatch.review.text import lines_of
from streams.errors import InputError
from streams.judging import encode_finding
from streams.notify.notice import Notice
from streams.notify.silence import Match, SilenceRequest
from tests.inferwatch.console.site import console_of, stall
from tests.processes import run
from tests.scenes import CHAT, REFUSED, START_MS, during, pod, ramp, rounds_of
from tests.truth import recording_of

HOUR_START_MS = START_MS - START_MS % HOUR_MS


def past_of(notices=(), hours=()):
    return SimpleNamespace(events=lambda *_: notices, hours=lambda *_: hours)


def judged(rounds, settings=None):
    fleet, notices, hours = Fleet(settings or Settings()), [], []
    for round_ in rounds:
        outcome = fleet.on_round(round_)
        assert not outcome.failures
        notices += [Notice(encode_finding(each), 0) for each in outcome.findings]
        hours += outcome.hours
    return past_of(notices, hours + fleet.open_hours())


def review_for(rounds, settings=None, **options):
    return review_of(judged(rounds, settings), Scope(rounds[0].time_ms, rounds[-1].time_ms), **options)


def test_the_incidents_of_one_fault_count_once():
    found = json.loads(run("review", recording_of("recordings/queue-kv-a"), "--json").stdout)
    assert found["faults"] == 1
    assert len(found["fault_list"][0]["incident_ids"]) > 1
    assert next(iter(found["groups"][0]["bottlenecks"])) == "kv_cache"


def test_the_main_bottleneck_is_that_of_the_findings_when_clients_cut_answers_short():
    found = json.loads(run("review", recording_of("production/shed-a"), "--json").stdout)
    assert next(iter(found["groups"][0]["bottlenecks"])) == "concurrency_cap"


def test_a_range_takes_the_faults_that_overlap_it_as_they_stood_at_its_end():
    past = judged(stall(end=400, seconds=900))

    def faults(since, until):
        return review_of(past, Scope(START_MS + since * 1000, START_MS + until * 1000)).fault_list

    assert faults(0, 90) == faults(600, 900) == []
    (during_it,), (whole,) = faults(200, 300), faults(0, 900)
    assert (during_it.resolved, during_it.seconds_to_resolve) == (None, None)
    assert during_it.seconds_to_detect == whole.seconds_to_detect
    assert 300 <= whole.seconds_to_resolve <= 360


def test_a_pod_that_hangs_again_has_a_new_fault_that_does_not_reach_back_into_the_first():
    hanging = pod(pace=during(600, 900, 0, during(1600, 1900, 0, 1)))
    found = review_for(rounds_of([pod(), hanging, pod()], 2000, 15))
    second, first = found.fault_list
    assert second.since > first.resolved
    assert second.seconds_to_detect is None
    assert found.median_seconds_to_detect == first.seconds_to_detect <= 60


def test_a_restart_loop_does_not_date_a_crash_back_to_the_first_restart():
    crashes = (600, 1800, 3000)
    crashing = pod(
        problem=lambda second: REFUSED if any(0 <= second - each < 120 for each in crashes) else None,
        restarts_at=[each + 120 for each in crashes],
    )
    found = review_for(rounds_of([pod(), crashing, pod()], 3300, 15))
    assert len(found.fault_list[0].incident_ids) == 2
    assert [each.since.timestamp() - START_MS / 1000 for each in reversed(found.fault_list)] == list(crashes)
    assert all(each.seconds_to_detect <= 60 for each in found.fault_list)


@pytest.mark.parametrize(
    ("pods", "faults", "offenders"),
    [
        (lambda queue: [pod(waiting=queue)], 1, ["chat-0"]),
        (lambda queue: [pod(waiting=queue), pod(problem=during(570, 900, REFUSED, None))], 2, ["chat-1"]),
        (lambda queue: [pod(waiting=queue), pod(waiting=queue)], 1, []),
    ],
)
def test_a_queue_counts_against_a_pod_only_if_it_is_its_own(pods, faults, offenders):
    found = review_for(rounds_of(pods(ramp(600, 900, 1)), 800))
    assert (found.faults, [each.pod for each in found.offenders]) == (faults, offenders)


def test_the_backlog_of_a_hang_does_not_make_its_pod_a_repeat_offender():
    found = json.loads(run("review", recording_of("field/hang-then-backlog"), "--json").stdout)
    assert (found["faults"], [(each["pod"], each["faults"]) for each in found["offenders"]]) == (2, [("chat-0", 1)])


def test_requests_that_fail_during_a_fault_are_harmed_and_the_others_are_not():
    failing = pod(server_errors_per_second=lambda second: 2 if 600 <= second < 900 else 0.01)
    (fault,) = review_for(rounds_of([pod(), failing, pod()], 3000)).fault_list
    assert (fault.pods, fault.requests_harmed) == (["chat-1"], pytest.approx(600, abs=10))


def test_the_clients_that_pile_up_on_a_hung_pod_are_harmed():
    hung = pod(pace=during(300, 600, 0, 1), extra_clients=during(330, 600, 40, 0))
    assert review_for(rounds_of([pod(), hung, pod()], 900)).fault_list[0].requests_harmed == 8 + 40


def test_faults_that_overlap_harm_a_request_once():
    harm = [Harm(minute * 60_000, 10, 4, 3) for minute in range(10)]
    assert requests_harmed(harm, [range(30_000, 150_000), range(100_000, 200_000), range(480_000, 490_000)]) == 50
    assert requests_harmed(harm, [range(900_000, 990_000)]) is None


def test_objectives_are_kept_by_the_hour(tmp_path):
    (config := tmp_path / "c.toml").write_text('[objectives.fast]\nsignal="first_token"\nunder_seconds=1\ntarget=0.5')
    rounds = rounds_of([pod(bounds=(0.5, 1, 5), slow_share=0.1)], 600)
    (group,) = review_for(rounds, load_config(config).rules).groups
    assert group.objectives == group.hours[0].objectives == {"fast": pytest.approx(0.9)}


@pytest.mark.parametrize(("interval", "offset"), [(5, 0), (60, 0), (15, 7), (60, 20), (60, 45)])
def test_idle_hours_do_not_depend_on_when_the_rounds_fall(interval, offset):
    idle = pod(running=during(3600 - offset + 1, 3 * 3600 - offset, 0, 8))
    shift_ms = HOUR_START_MS - START_MS + offset * 1000
    rounds = [replace(each, time_ms=each.time_ms + shift_ms) for each in rounds_of([idle], 3 * 3600 + 600, interval)]
    (group,) = review_for(rounds).groups
    assert [hour.idle_pod_hours for hour in group.hours] == pytest.approx([0, 1, 1, 0], abs=0.005)


def test_the_parts_of_an_hour_add_up_unless_they_were_counted_twice():
    def part(first_minute, last_minute):
        first_ms, last_ms = (HOUR_START_MS + minute * 60_000 for minute in (first_minute, last_minute))
        return Hour(CHAT, first_ms, last_ms, last_ms - first_ms, {"requests": last_minute - first_minute})

    past = past_of(hours=[part(30, 50), part(0, 10), part(35, 50), part(0, 20)])
    assert review_of(past, Scope(HOUR_START_MS, HOUR_START_MS + HOUR_MS)).groups[0].requests == 40


def test_time_that_was_not_watched_is_not_called_free_of_faults():
    past = judged(rounds_of([pod()], 900))
    watched = review_of(past, Scope(START_MS, START_MS + 900_000))
    assert next(lines_of(watched)).startswith("No faults,")
    for scope in Scope(START_MS - DAY_MS, START_MS + 900_000), Scope(START_MS, START_MS + 900_000, ("mistyped",)):
        assert "unseen" in review_of(past, scope).gaps[0]
        assert 'class="verdict clear"' not in page.render(review_of(past, scope))


def test_what_people_did_is_shown_and_their_words_stay_text():
    asked = SilenceRequest(Match(pod="chat-1"), 600, "<script>new card</script>\x1b[2J", author="on-call")
    found = review_for(stall(), silences=[asked.granted(START_MS / 1000 + 200)])
    assert [(each.kind, each.author) for each in found.fault_list[0].interventions] == [("silence", "on-call")]
    html, text = page.render(found), "\n".join(lines_of(found))
    assert "Silenced by on-call" in html
    assert "Silenced by on-call" in text
    assert "<script>" not in html
    assert "\x1b" not in text


def test_a_range_beyond_the_limit_is_refused():
    with pytest.raises(InputError, match="shorter range"):
        review_of(judged(rounds_of([pod()], 120)), Scope(0, START_MS + DAY_MS))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.iwr", "--state", "folder"), "only one source"),
        (("--state", "no-such-folder"), "holds no history"),
        (("--since", "1h", "--until", "2h"), "--since must be before"),
        (("--state", ".", "--report", "no-such-folder/review.html"), "no such folder"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    result = run("review", *arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_the_console_has_it_as_a_screen_a_download_and_a_route():
    with console_of(stall()) as console:
        assert console("/api/v1/review?since=1h").json["faults"] == 1
        assert console("/api/v1/review?model=other&model=another").json["faults"] == 0
        assert console("/api/v1/review?since=yesterday").status == 400
        assert f"incidents/{console.incident_id}" in console("/review").text
        assert "engine_stall" in console("/review.html?since=1d").text
