"""The simulated fleets of the speed benchmarks."""

from itertools import islice, pairwise

from benchmarks.speed import fleets


def test_no_pod_is_a_copy_of_another():
    (rounds,) = islice(fleets.healthy_fleet([2, 2, 3], 5), 12, 13)
    assert len({round_.group for round_ in rounds}) == 3
    assert len({pod.engines[0].token_gap_seconds.sum for round_ in rounds for pod in round_.pods}) == 7


def test_a_repeated_day_goes_on_without_a_gap_or_a_reset(monkeypatch):
    monkeypatch.setattr(fleets, "DAY_SECONDS", 1200)
    rounds = [round_ for (round_,) in islice(fleets.repeating_fleet([2], 60), 65)]
    for before, after in pairwise(rounds):
        assert (after.time_ms - before.time_ms, after.sequence - before.sequence) == (60_000, 1)
        old, new = before.pods[0].engines[0], after.pods[0].engines[0]
        assert new.generation_tokens > old.generation_tokens
        assert new.token_gap_seconds.buckets[-1] > old.token_gap_seconds.buckets[-1]
