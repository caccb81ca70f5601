"""The real recordings and the synthetic cases, with default settings."""

import pytest

import inferwatch
from tests.truth import TRUTH_FILES, complaints

_LONG = ("field", "ahead", "outages")
TRUTHS = [pytest.param(path, marks=pytest.mark.slow if path.parent.name in _LONG else ()) for path in TRUTH_FILES]


@pytest.mark.parametrize("truth", TRUTHS, ids=lambda path: f"{path.parent.name}/{path.name.split('.truth')[0]}")
def test_findings_match_the_truth(truth):
    recording = truth.with_name(truth.name.replace("truth.json", "scrapes.jsonl.xz"))
    assert complaints(truth, inferwatch.replay(recording)) == []
