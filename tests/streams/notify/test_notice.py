"""What a notifier accepts as a finding."""

import orjson
import pytest

from streams.notify.notice import Notice, check_finding
from tests.streams.notify.stand_ins import finding


def with_data(**changes):
    event = orjson.loads(finding("a"))
    event["data"] |= changes
    return orjson.dumps(event)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("incident_id", "a\n"),
        ("rule", "two words"),
        ("sequence", -1),
        ("sequence", 2**63),
        ("severity", "fatal"),
        ("summary", ""),
        ("since", "2026-09-21T14:00:00"),
        ("group", {"model": 5}),
        ("evidence", {"running": "many"}),
    ],
)
def test_the_error_names_the_bad_field(field, value):
    with pytest.raises(ValueError, match=rf"^data\.{field}\b"):
        check_finding(with_data(**{field: value}))


@pytest.mark.parametrize(
    "value",
    [b'"\xff"', b'"\\udc00"', b"NaN", b"9" * 30, b"9" * 5000, *(b"[" * n + b"]" * n for n in (300, 5000))],
    ids=["not UTF-8", "surrogate", "NaN", "long", "very long", "deep", "very deep"],
)
def test_a_field_that_could_not_be_passed_on_is_refused_even_if_it_is_unknown(value):
    with pytest.raises(ValueError):  # noqa: PT011 - the reason is the decoder's.
        check_finding(finding("a")[:-1] + b',"more":%s}' % value)


@pytest.mark.parametrize("links", [None, "x", ["https://a"], {"console": None, "runbook": "javascript:x"}])
def test_bad_links_do_not_lose_the_finding(links):
    assert Notice(with_data(links=links), 0).data.links == {}
