import random

import pytest

from tests.detectors.faults import fault, late
from tests.scenes import during, fired, play, pod, story


def noisy(mean, seed):
    return lambda second: mean * random.Random(f"{seed}/{second // 20}").uniform(0.75, 1.25)


@pytest.mark.parametrize("seed", range(5))
def test_a_collapse_stands_out_from_noise_and_a_dip_does_not(seed):
    def findings(share):
        return play(pod(acceptance=late(noisy(share, seed), noisy(0.6, seed))), seconds=1300)

    (found,) = findings(0.15)
    assert found.diagnosis.evidence["usual_accepted_draft_share"] == pytest.approx(0.6, abs=0.03)
    assert found.diagnosis.evidence["accepted_draft_share"] < 0.36
    assert findings(0.5) == []


def test_a_pod_is_judged_by_its_peers_from_the_start():
    (found,) = play(pod(acceptance=0.7), pod(acceptance=0.1), seconds=1500)
    assert (found.subject.pod, found.diagnosis.cause) == ("chat-1", "below_peers")
    assert found.diagnosis.evidence == {"accepted_draft_share": 0.1, "peers_accepted_draft_share": 0.7}


def test_acceptance_that_was_always_low_or_is_not_exported_is_no_drop():
    assert play(pod(acceptance=0.1), pod(acceptance=0.12), pod(), seconds=1500) == []


def test_a_lone_pod_is_not_judged_while_warming_up():
    assert play(pod(acceptance=fault(0.05, 0.6)), seconds=480) == []


def test_a_pod_that_stops_drafting_has_not_recovered():
    findings = play(pod(acceptance=0.7), pod(acceptance=0.1, running=during(0, 300, 8, 0)), seconds=600)
    assert story([each for each in findings if each.rule == "speculation_drop"]) == [
        "speculation_drop firing below_peers warning"
    ]


def test_a_collapse_on_every_pod_is_one_incident():
    assert fired(play(*(pod(acceptance=late(0.1, 0.6)) for _ in range(3)), seconds=1300)) == [
        ("speculation_drop", "below_baseline")
    ]
