from detectors.window.counts import QueuedTime, SizeChanges
from tests.detectors.cases import table

HOUR_MS = 3_600_000


@table(
    ("sizes", "changes"),
    {
        "the first size is no change": ("3333333", []),
        "two more pods": ("33335555", [2]),
        "a deploy's extra pod": ("3333443333", []),
        "down and up": ("555522223333", [-3, 1]),
    },
)
def test_a_size_counts_once_it_has_settled(sizes, changes):
    seen = SizeChanges()
    for number, size in enumerate(sizes):
        seen.observe(HOUR_MS + number * 15_000, int(size))
    assert [by for _, by in seen.changes] == changes


def test_old_changes_are_forgotten():
    seen = SizeChanges(3, 3, changes=[(0, 1), (4 * HOUR_MS, -1)])
    seen.observe(5 * HOUR_MS, 3)
    assert seen.changes == [(4 * HOUR_MS, -1)]


def test_queued_time_adds_up_over_about_a_week():
    queued, minutes = QueuedTime(), []
    for hour in (1000, 1000.5, 1001, 1120, 1240):
        queued.observe(round(hour * HOUR_MS), 60_000)
        minutes.append(queued.minutes)
    assert minutes == [1, 2, 3, 4, 2]


def test_queued_time_from_a_clock_that_was_ahead_is_dropped():
    queued = QueuedTime({1001: 60_000})
    queued.observe(1000 * HOUR_MS, 0)
    assert queued.minutes == 0
