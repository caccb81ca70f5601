import pytest

from tests.detectors.cases import alone, diagnosed
from tests.scenes import pod


def sized(sizes):
    """Each size lasts a minute. More than four changes are too many."""
    pods = [pod(present=lambda second, n=n: n < int(sizes[second // 60])) for n in range(6)]
    return alone("replica_flapping", *pods, seconds=60 * len(sizes), max_changes=4)


@pytest.mark.parametrize(
    ("sizes", "is_flapping"),
    [("12121", False), ("121212", True), ("123456", False), ("123432", False), ("123234", True)],
)
def test_it_takes_many_changes_and_half_as_many_turns(sizes, is_flapping):
    assert bool(sized(sizes)) is is_flapping


def test_its_cause_and_evidence():
    assert diagnosed(sized("131213")[0]) == (
        90,
        "size_changes",
        {"changes": 5, "reversals": 4, "pods": 3, "window_seconds": 240},
    )
