import pytest

from detectors.stats.baselines import Baseline, Baselines, Learned, is_warm
from detectors.stats.models import FadingNormal, Floor


@pytest.mark.parametrize(
    ("period_seconds", "samples", "expected"), [(30, 8, False), (30, 20, True), (60, 10, True), (300, 3, False)]
)
def test_warming_up_takes_several_minutes_and_several_periods(period_seconds, samples, expected):
    assert is_warm(FadingNormal(samples), period_seconds * 1000) is expected


def test_a_missing_or_refused_value_is_not_learned():
    baseline, learned = Baseline("a", Floor, lambda x: x, vet=lambda x, _: x if x < 10 else None), Learned()
    for sample in (None, 0, 99, 3):
        learned.learn([baseline], sample)
    assert learned[baseline].values == [0, 3]


def test_reading_a_baseline_stores_nothing():
    baseline, baselines = Baseline("a", Floor, float), Baselines()
    assert baselines.group[baseline].samples == baselines.of_pod("new")[baseline].samples == 0
    assert baselines.group.models == baselines.pods == {}
