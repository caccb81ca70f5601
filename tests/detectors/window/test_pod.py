import pytest

from detectors.samples import MAX_ENGINES_PER_POD, EngineSample, PodSample, PodState, Problem
from detectors.window.pod_life import MAX_RESTARTS_KEPT
from tests.detectors.cases import table, window_of
from tests.scenes import REFUSED

DOWN, UNUSABLE = PodSample("a", problem=REFUSED), PodSample("a", problem=Problem("no_engine_series", "off"))


def engine(name="0", **values):
    return EngineSample(name, **{"running": 4, "waiting": 0} | values)


def up(*engines, **values):
    return PodSample("a", list(engines) or [engine()], **values)


def after(*samples, every=5):
    return window_of(*([sample] for sample in samples), every=every).pods["a"]


@table(
    ("samples", "disturbed_at_ms"),
    {
        "there from the start": ([up(), up()], None),
        "a lost scrape": ([up(), DOWN, up()], None),
        "an outage": ([up(), *[DOWN] * 6, up(), up()], 35_000),
        "a new engine": ([up(), up(engine(), engine("1")), up(engine(), engine("1"))], 5000),
        "asleep": ([up(), up(engine(awake=False)), up()], 5000),
        "ready at last": ([up(state=PodState("u", ready)) for ready in (False, True, False, True)], 5000),
    },
)
def test_what_disturbs_a_pod(samples, disturbed_at_ms):
    assert after(*samples).disturbed_at_ms == disturbed_at_ms


@table(
    ("samples", "expected"),
    {
        "down": ([up(), DOWN, DOWN], (True, 5000, 2, True)),
        "never up": ([DOWN], (True, 0, 1, False)),
        "an answer starts the count anew": ([DOWN, DOWN, UNUSABLE], (False, 10_000, 1, True)),
        "and so does its end": ([UNUSABLE, UNUSABLE, DOWN], (True, 10_000, 1, True)),
        "engines without gauges": ([up(engine(waiting=None))], (False, 0, 1, True)),
        "a router has none": ([PodSample("a", kind="router")], (False, None, 0, True)),
        "back": ([DOWN, up()], (False, None, 0, True)),
    },
)
def test_failures(samples, expected):
    pod = after(*samples)
    assert (pod.is_down, pod.failing_since_ms, pod.failed_scrapes, pod.has_answered) == expected


@pytest.mark.parametrize(("started", "restarts"), [(1001, []), (999, []), (1060, [5000]), (940, [5000]), (None, [])])
def test_a_start_time_that_moves_beyond_its_jitter_is_a_restart(started, restarts):
    assert after(up(started_at_seconds=1000), up(started_at_seconds=started)).restarts_ms == restarts


def test_a_restart_keeps_only_the_engines_that_ran_through_it():
    pod = after(up(*(engine(name, steps=50) for name in "012")), up(engine("0", steps=1), engine("1", steps=60)))
    assert {name: len(each.series) for name, each in pod.engines.items()} == {"0": 1, "1": 2}


def test_restarts_and_engines_are_bounded():
    assert len(after(*(up(started_at_seconds=10 * n) for n in range(1, 50))).restarts_ms) == MAX_RESTARTS_KEPT
    crowded = after(up(engine("old")), up(*(engine(str(n)) for n in range(MAX_ENGINES_PER_POD))))
    assert (len(crowded.engines), "old" in crowded.engines) == (MAX_ENGINES_PER_POD, False)


def test_a_pod_reads_as_its_mean_engine_with_the_worst_queue_and_cache():
    pod = after(
        up(
            engine("0", running=3, waiting=1, kv_usage=0.9, finished=10, steps=5),
            engine("1", running=6, waiting=7, kv_usage=0.1, finished=31),
            open_files=50,
        )
    )
    series = pod.series
    assert (*series.running, *series.waiting, *series["kv_usage"]) == (5, 7, 0.9)
    assert (series["finished"], series["steps"], pod.spare_files(slice(None))) == ([20.5], [None], [50 - 9 - 8])


def test_the_usual_spare_files_are_the_fewest_just_before_a_hang():
    files, steps = [20, 34, 35, 36, 24, 90, 99], [1, 2, 3, 4, 5, 5, 5]
    assert (
        after(*(up(engine(steps=n), open_files=f) for f, n in zip(files, steps, strict=True))).usual_spare_files == 30
    )


@pytest.mark.parametrize(("every", "kept"), [(12, [3, 4, 5]), (60, [4, 5])])
def test_a_watched_metric_keeps_half_a_minute_or_two_readings(every, kept):
    assert [value for _, value in after(*(up(watched={"m": n}) for n in range(6)), every=every).watched["m"]] == kept


def test_the_api_server_is_read_beside_what_all_engines_hold_now():
    pod = after(*(up(engine("0", running=n, waiting=2 * n), engine("1", running=10 * n)) for n in (1, 2, 3)))
    assert (list(pod.server.running), list(pod.server.waiting)) == ([11, 22, 33], [2, 4, 6])
