import pytest

from streams.detect.checkpoints import is_due


@pytest.mark.parametrize(
    ("age_seconds", "has_unsaved_findings", "save_seconds", "expected"),
    [
        pytest.param(1, True, [0.01], True, id="soon after findings"),
        pytest.param(20, False, [0.01], False, id="not yet when nothing happened"),
        pytest.param(60, False, [0.01], True, id="regularly even so"),
        pytest.param(45, True, [5], False, id="put off while it would take over a tenth of the time"),
        pytest.param(60, False, [5], True, id="but not for ever"),
        pytest.param(20, True, [0.5] * 12, False, id="the tenth is for all partitions together"),
    ],
)
def test_when_a_checkpoint_is_due(age_seconds, has_unsaved_findings, save_seconds, expected):
    assert is_due(age_seconds, has_unsaved_findings, save_seconds) is expected
