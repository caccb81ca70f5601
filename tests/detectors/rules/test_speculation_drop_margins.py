import pytest

from tests.detectors.cases import alone, by_period, cause_of, diagnosed, noisy, table, then, timeline
from tests.scenes import pod

RULE = "speculation_drop"


def fallen(share, usual=0.6, **values):
    return [pod(acceptance=then(usual, share), **values)]


def beside_a_peer(share, **values):
    return [pod(acceptance=share, **values), pod(acceptance=0.6)]


@table(
    ("cause", "pods", "quiet", "found"),
    {
        "by two fifths": ("below_baseline", fallen, 0.37, 0.35),
        "and by ten points": ("below_baseline", lambda x: fallen(x, usual=0.2), 0.11, 0.09),
        "in each period": ("below_baseline", lambda x: fallen(by_period(0.3, 0.3, x)), 0.46, 0.45),
        "against a peer": ("below_peers", beside_a_peer, 0.37, 0.35),
        "further, over 9 requests": ("below_peers", lambda x: beside_a_peer(x, running=0.5), 0.22, 0.2),
        "to next to nothing, over four": ("below_peers", lambda x: beside_a_peer(x, running=0.12), 0.15, 0.03),
        "over no fewer": ("below_peers", lambda x: beside_a_peer(0, running=x), 0.1, 0.11),
        "and 300 draft tokens": ("below_peers", lambda x: beside_a_peer(0, pace=x), 0.013, 0.014),
    },
)
def test_acceptance_must_fall(cause, pods, quiet, found):
    assert [cause_of(alone(RULE, *pods(x))) for x in (quiet, found)] == [None, cause]


def test_its_cause_and_evidence():
    assert diagnosed(alone(RULE, *fallen(0.1))[0]) == (
        870,
        "below_baseline",
        {"accepted_draft_share": 0.1, "usual_accepted_draft_share": 0.6},
    )
    assert diagnosed(alone(RULE, *beside_a_peer(0.1))[0]) == (
        0,
        "below_peers",
        {"accepted_draft_share": 0.1, "peers_accepted_draft_share": 0.6},
    )


def test_it_ends_only_within_half_of_the_margin():
    findings = alone(RULE, *fallen(then(0.1, then(0.47, 0.49, 1500), 1200)), seconds=1800)
    assert timeline(findings) == [(960, "warning"), (1560, "recovered")]


@pytest.mark.parametrize("seed", range(3))
def test_in_noise_only_the_fall_is_reported(seed):
    findings = alone(RULE, pod(acceptance=noisy(then(0.6, 0.1, 3000), 0.12, seed)), seconds=3300)
    assert timeline(findings) == [(3060, "warning")]


@table(
    ("values", "quiet", "found"),
    {
        "to a tenth": (lambda x: (x, 1, 0.6), 0.07, 0.05),
        "over 5,000 tokens": (lambda x: (0.02, x, 0.6), 0.2, 1),
        "of enough requests": (lambda x: (0.02, 1, x), 0.1, 1),
    },
)
def test_a_collapse_needs_few_requests(values, quiet, found):
    def cause(share, pace, finished):
        return cause_of(
            alone(RULE, *fallen(share, running=2, pace=0.95 * pace, answer_length=36 * 0.95 * pace / finished))
        )

    assert [cause(*values(x)) for x in (quiet, found)] == [None, "below_baseline"]


def test_a_pod_whose_peers_fall_too_has_not_recovered():
    findings = alone(RULE, pod(acceptance=0.1), pod(acceptance=then(0.6, 0.1, 200)), seconds=400)
    assert timeline(findings) == [(90, "warning")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("hours", [1.5, 6])
def test_a_slow_decay_is_found_and_not_learned(hours, seed):
    def acceptance(second):
        return 0.54 - 0.47 * min(1, max(0, second - 1800) / (3600 * hours))

    findings = alone(RULE, pod(acceptance=noisy(acceptance, 0.05, seed)), seconds=round(1800 + 3600 * hours))
    assert findings[0].diagnosis.evidence["accepted_draft_share"] > 0.15
