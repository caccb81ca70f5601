"""Against a limit of 5%, two standard deviations and 20 requests. Each period is given as failed/requests."""

import random

from detectors.analysis.failures import Counts, Excess, judged

from tests.detectors.cases import table


def said(periods, is_open=False):
    pairs = [map(float, period.split("/")) for period in periods.split()]
    verdict = judged([Counts(requests, {"pod": failed}) for failed, requests in pairs], 0.05, 2, 20, is_open)
    return verdict.periods if isinstance(verdict, Excess) else {True: "fine", False: "unknown"}[verdict]


@table(
    ("periods", "expected"),
    {
        "over the limit, but by chance": ("5/50 4/50", "fine"),
        "beyond chance": ("5/50 5/50", 2),
        "among many requests": ("543/10000 518/10000", "fine"),
        "a little is enough": ("543/10000 519/10000", 2),
        "a mild share shows over six periods": ("4/50 4/50 4/50 4/50 4/50 4/50", 6),
        "one burst": ("0/50 50/50", "fine"),
        "half of the limit in both": ("5/200 90/200", "fine"),
        "more than half": ("6/200 90/200", 2),
        "one period": ("50/50", "unknown"),
        "too few requests": ("9/9 10/10", "unknown"),
        "just enough": ("10/10 10/10", 2),
        "thin traffic that never fails": ("0/1 0/1 0/1 0/1 0/1 0/1", "fine"),
        "for less than six periods": ("0/1 0/1 0/1 0/1 0/1", "unknown"),
        "or failed once": ("1/1 0/1 0/1 0/1 0/1 0/1", "unknown"),
    },
)
def test_what_opens(periods, expected):
    assert said(periods) == expected


@table(
    ("periods", "expected"),
    {
        "over three fifths of the limit": ("16/500 15/500", 2),
        "under": ("15/500 14/500", "fine"),
        "a burst keeps it open": ("9/50 0/50", 2),
        "old errors do not": ("50/50 0/50 0/50", "fine"),
    },
)
def test_what_stays_open(periods, expected):
    assert said(periods, is_open=True) == expected


def test_in_noise_a_share_under_the_limit_seldom_opens_and_a_high_one_mostly_does():
    def share_opening(share):
        chance = random.Random(1)
        runs = (" ".join(f"{sum(chance.random() < share for _ in range(30))}/30" for _ in range(6)) for _ in range(300))
        return sum(said(run) != "fine" for run in runs) / 300

    assert share_opening(0.035) < 0.02
    assert share_opening(0.2) > 0.98
