from detectors.samples import PodSample, Round, Scraper
from detectors.scales import MAX_LISTED
from detectors.window.pod import PodHistory
from detectors.window.split import Split
from tests.detectors.cases import table
from tests.scenes import CHAT, REFUSED

NOW_MS = 1_000_000


def noted(split, *samples, now_ms=NOW_MS, watched=()):
    split.note_standby(now_ms, 5000, Round(CHAT, 0, 15_000, Scraper("b", "1"), 0, list(samples)), dict(watched))
    return split


def seen_at(time_ms):
    return {"a": PodHistory("a", 0, time_ms)}


@table(
    ("sample", "watched", "unwatched"),
    {
        "only the standby lists it": (PodSample("a"), {}, ["a", "z"]),
        "both do": (PodSample("a"), seen_at(NOW_MS), ["z"]),
        "the followed one did before": (PodSample("a"), seen_at(NOW_MS - 5000), ["a", "z"]),
        "it is shutting down": (PodSample("a", terminating=True), {}, ["z"]),
        "it does not answer": (PodSample("a", problem=REFUSED), {}, ["z"]),
    },
)
def test_which_pods_are_unwatched(sample, watched, unwatched):
    assert list(noted(Split(), sample, PodSample("z"), watched=watched).pods) == unwatched


def test_a_pod_is_forgotten_a_few_of_the_slower_rounds_after_it_was_last_listed():
    split = noted(noted(Split(), PodSample("a")), PodSample("a", problem=REFUSED), now_ms=NOW_MS + 15_000)
    split.note_followed(NOW_MS + 45_000, {})
    assert (split.pods["a"].scraper, split.pods["a"].since_ms) == ("b", NOW_MS)
    split.note_followed(NOW_MS + 200_000, {})
    assert split.pods == {}


def test_a_pod_is_forgotten_once_it_is_watched():
    split = noted(Split(), PodSample("a"))
    split.note_followed(NOW_MS + 5000, seen_at(NOW_MS + 5000))
    assert split.pods == {}


def test_the_list_is_bounded():
    assert len(noted(Split(), *(PodSample(str(n)) for n in range(999))).pods) == MAX_LISTED
