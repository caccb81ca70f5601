"""Each pod ends 2 answers a second, of 120 tokens. The first pod changes at second 900."""

import pytest

from tests.detectors.cases import by_period, counting, diagnosed, noisy, only, table, then, timeline, unmentioned
from tests.scenes import at, judge, pod, rounds_of

RULE = "output_anomaly"


def answers(
    share, counter="cut_off", usual=0, peers=(0,), ended=2, after=None, length=1, seconds=1200, start=900, **own
):
    def of_each(shares, rate):
        return {"cut_off": 0, "finished": rate, counter: lambda second: at(rate, second) * at(shares, second)}

    rounds = rounds_of([pod(**own), *(pod() for _ in peers)], seconds, 30)
    counting(
        rounds,
        generation_tokens=then(240, 240 * length, start),
        **of_each(then(usual, share, start), then(ended, after or ended, start)),
    )
    for number, theirs in enumerate(peers, 1):
        counting(rounds, f"chat-{number}", **of_each(theirs, ended))
    return judge(rounds, only(RULE))


def severity(findings):
    return findings[-1].diagnosis.severity if findings else None


EMPTY = {"counter": "empty_answers"}


@table(
    ("values", "quiet", "found"),
    {
        "thirty points": (lambda x: {"share": x}, 0.29, 0.31),
        "above its own past": (lambda x: {"share": x, "usual": 0.2}, 0.49, 0.51),
        "and above its peer": (lambda x: {"share": x, "peers": [0.2]}, 0.49, 0.51),
        "the better half of them": (lambda x: {"share": 0.45, "peers": [x, 0.4]}, 0.16, 0.14),
        "by more than chance, of 18": (lambda x: {"share": x, "usual": 0.2, "ended": 0.2}, 0.66, 0.68),
        "of ten in three minutes": (lambda x: {"share": 1, "ended": x}, 0.055, 0.056),
        "in each period": (lambda x: {"share": by_period(0.9, 0.9, x)}, 0.17, 0.19),
        "in place of ordinary answers": (lambda x: {"share": 0.5, "after": x}, 3.1, 2.9),
        "empty ones may come on top": (lambda x: {"share": x, "after": 20, **EMPTY}, 0.29, 0.31),
        "alone, many": (lambda x: {"share": x, "peers": [], "length": 3}, 0.44, 0.46),
        "and half as long again": (lambda x: {"share": 1, "peers": [], "length": x}, 1.49, 1.51),
        "and fewer be ordinary": (lambda x: {"share": 0.5, "peers": [], "length": 9, "after": x}, 3.1, 2.9),
        "eight at least": (lambda x: {"share": x, "ended": 0.12}, 0.73, 0.75),
        "not shorter": (lambda x: {"share": 1, "peers": [], "length": x}, 0.1, 9),
        "or a third shorter, if empty": (lambda x: {"share": 1, "peers": [], "length": x, **EMPTY}, 0.67, 0.66),
        "a pod that always did so": (lambda x: {"share": 0.9, "usual": x}, 0.9, 0),
        "unless it has just joined": (lambda x: {"share": 0.9, "start": 0, "present": then(False, True, x)}, 0, 60),
    },
)
def test_where_answers_begin_to_be_wrong(values, quiet, found):
    assert [bool(answers(**values(x))) for x in (quiet, found)] == [False, True]


@table(
    ("values", "expected"),
    {
        "under half more than its peer": ({"share": 0.59, "peers": [0.1]}, "warning"),
        "over half": ({"share": 0.61, "peers": [0.1]}, "critical"),
        "of fewer than fifteen": ({"share": 1, "ended": 0.16}, "warning"),
        "with no peer to confirm it": ({"share": 1, "peers": [], "length": 3}, "warning"),
    },
)
def test_severity(values, expected):
    assert severity(answers(**values)) == expected


@pytest.mark.parametrize("counter", ["cut_off", "aborted", "failed"])
@pytest.mark.parametrize(("explained", "is_found"), [(0.6, False), (0.2, True)])
def test_short_answers_that_were_asked_for_or_broken_off_are_not_empty(counter, explained, is_found):
    rounds = rounds_of([pod(), pod()], 1000, 30)
    counting(rounds, finished=2, empty_answers=then(0, 1), **{counter: then(0, explained)})
    counting(rounds, "chat-1", finished=2, empty_answers=0, **{counter: then(0, explained)})
    assert bool(judge(rounds, only(RULE))) is is_found


def test_its_cause_and_evidence():
    (finding,) = answers(0.55, usual=0.2, peers=[0.1])
    assert diagnosed(finding) == (
        870,
        "runaway_length",
        {"cut_off_share": 0.55, "usual_cut_off_share": 0.2, "peers_cut_off_share": 0.1}
        | {"tokens_per_answer": 120, "answers": 180},
    )


def test_it_ends_only_within_half_of_the_margin():
    findings = answers(then(0.4, then(0.16, 0.14, 1500), 1200), seconds=1800)
    assert timeline(findings) == [(960, "warning"), (1590, "recovered")]


def with_nans(*counts):
    """For each period after the first."""
    rounds = rounds_of([pod()], 30 * len(counts) + 1, 30)
    return judge(counting(rounds, finished=2, corrupted=lambda second: counts[second // 30 - 1] / 30), only(RULE))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((1, 0, 1), None),
        ((1, 0, 2), "warning"),
        ((0, 0, 30), None),
        ((15, 15, 0), None),
        ((0, 4, 4), "warning"),
        ((0, 5, 5), "critical"),
    ],
)
def test_nans_must_come_again(counts, expected):
    assert severity(with_nans(*counts)) == expected


def test_nans_keep_their_page_until_they_stop():
    findings = with_nans(0, 15, 30, 0, 0, 1, 0, 0, 0, 0, 0)
    assert timeline(findings) == [(90, "critical"), (330, "recovered")]
    assert diagnosed(findings[0]) == (0, "corrupted", {"corrupted": 45, "corrupted_share": 0.25, "window_seconds": 90})
    assert not unmentioned(findings[0], "chat-0", "NaNs", "45 answers", "90 s")


@pytest.mark.parametrize("seed", range(3))
def test_in_noise_only_the_change_is_reported(seed):
    findings = answers(0.95, usual=noisy(0.2, 0.3, seed), peers=[noisy(0.2, 0.3, -seed - 1)], start=3000, seconds=3100)
    assert 3000 < timeline(findings)[0][0] <= 3060
