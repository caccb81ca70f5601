import pytest
from detectors.analysis.new_normal import ending, is_near_fault

from detectors.verdicts import FINE, NO_ADVICE, Bad, NewNormal


def ended(now, usual_now, at_fault=130):
    announced = Bad("", "", {"load": at_fault, "usual_load": 30}, NO_ADVICE, 0)
    return ending(announced, "load", now, usual_now, "its load", str)


@pytest.mark.parametrize(
    ("now", "usual_now", "at_fault", "has_recovered"),
    [
        (54, 130, 130, True),
        (55, 40, 130, False),
        (130, 39, 130, True),
        (26, 10, 10, True),
        (25, 28, 10, False),
        (None, 130, 130, True),
        (99, 99, 30, True),
    ],
)
def test_a_fault_has_recovered_unless_both_the_signal_and_the_baseline_have_moved(
    now, usual_now, at_fault, has_recovered
):
    assert (ended(now, usual_now, at_fault) is FINE) is has_recovered


def test_what_a_new_normal_tells():
    assert ended(120, 110) == NewNormal("its load was 30 before it and is 120 now", {"load": 120})


@pytest.mark.parametrize(
    ("latest", "at_fault", "is_near"),
    [(80, 130, True), (79, 130, False), (20, 10, True), (21, 10, False), (None, 130, False), (99, 30, False)],
)
def test_a_signal_is_near_its_fault_from_half_way(latest, at_fault, is_near):
    assert is_near_fault(Bad("", "", {"load": at_fault, "usual_load": 30}, NO_ADVICE, 0), "load", latest) is is_near
