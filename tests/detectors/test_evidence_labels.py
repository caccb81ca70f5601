"""The few figures that a page shows."""

import math

import pytest

from detectors.evidence_labels import key_figures


def values(evidence):
    return [figure.partition(": ")[2] for figure in key_figures(evidence)]


def test_a_page_has_four_figures_with_their_units_and_drops_zeros_first():
    evidence = {"running": 0, "waiting": 0, "kv_usage": 0.5, "a": 1, "b": 2, "flat_seconds": 20, "signals": 3}
    assert values(evidence) == ["0", "50%", "1", "20 s"]


def test_a_value_and_its_comparison_are_one_figure():
    assert values({"token_gap_seconds": 0.06, "usual_token_gap_seconds": 0.03}) == ["60 ms (usually: 30 ms)"]
    assert values({"running_high": 24, "running_low": 8}) == ["24 (busiest), 8 (least busy)"]


def test_old_figures_always_state_their_age():
    assert values(dict.fromkeys("abcdef", 1) | {"evidence_age_seconds": 300}) == ["1", "1", "1", "1", "5 min"]


@pytest.mark.parametrize("value", [None, math.nan, math.inf, 1e308, -1e308])
def test_a_value_that_cannot_be_shown_is_left_out(value):
    assert key_figures({"down_seconds": value}) == []
