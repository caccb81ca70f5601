"""Every message fits its receiver. The stand-ins refuse one that does not."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.notify.fitting import fitted_list, fitted_text, size_of
from tests.processes import eventually
from tests.streams.notify.stand_ins import Direct, finding


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text(max_size=30), max_size=20), st.integers(30, 300))
def test_what_is_cut_fits_and_is_counted(items, max_bytes):
    text, fitted = fitted_text("".join(items), max_bytes), fitted_list(items, max_bytes)
    assert max(size_of(text), size_of(fitted)) <= max_bytes
    assert "".join(items).startswith(text.removesuffix("…"))
    kept = len(fitted) - 1
    assert fitted == (items if size_of(items) <= max_bytes else [*items[:kept], f"and {len(items) - kept} more"])


@pytest.mark.parametrize("groups", [150, 400])
def test_a_digest_lists_what_fits_and_counts_the_rest(slack, groups):
    with Direct(chat=slack.table(max_pages=1)) as direct:
        direct.send(*(finding(f"n{n}", model=f"meta-llama/Llama-3.1-70B-{n}") for n in range(1 + groups)))
        slack.wait_for(2)
    *lines, rest = json.loads(slack.taken[1])["blocks"][2]["text"]["text"].splitlines()
    assert len(lines) > 30
    assert rest == f"and {groups - len(lines)} more groups"


@pytest.mark.parametrize("letter", ["x", "🔥", "&", "\x01"])
@pytest.mark.parametrize("count", [1, 320], ids=["alone", "folded"])
def test_the_longest_names_lists_and_links_fit(slack, pagerduty, letter, count):
    name, url = letter * 512, f"https://c.example/?{'a' * 2400}"
    names = [f"{n}{name}" for n in range(200)]
    links = {"console": url, "short": "https://g.example/"} | {f"link{n}": url + "&" * 80 for n in range(10)}
    large = dict.fromkeys(("affected", "related", "likely_causes", "recommendations"), names)
    large |= {"labels": dict.fromkeys(names, name), "evidence": dict.fromkeys(names, 1), "summary": name * 100}
    shared = {"common_cause": "x", "pod": name, "node": name, "cause": name, "links": links}
    with Direct(chat=slack.table(), pd=pagerduty.table()) as direct:
        rest = (finding(f"{n:0128}", model=f"{n}{name}", **shared) for n in range(1, count))
        direct.send(finding("first", model=name, **large, **shared), *rest)
        eventually(lambda: slack.requests and pagerduty.requests)
    assert len(slack.taken) == len(pagerduty.taken) == 1
    message = slack.taken[0].decode()
    assert re.findall(r"\|(\w+)>", message) == ["console", "short"]
    assert "and 10 more links" in message
    assert "What to do" in message


def test_alertmanagers_annotations_are_cut(alertmanager):
    with Direct(it={"kind": "alertmanager", "url": alertmanager.url}) as direct:
        direct.send(finding("a", summary="x" * 100_000, affected=[f"{n:0100}" for n in range(200)]))
        (alert,) = eventually(alertmanager.alerts)
    assert max(map(len, alert["annotations"].values())) <= 3_000
    assert alert["annotations"]["affected"].endswith(", and 186 more")


def test_a_person_sees_a_few_labelled_figures_and_a_program_gets_them_all(slack, pagerduty):
    evidence = {"down_seconds": 30} | {f"count_{n}": n + 1 for n in range(14)}
    with Direct(chat=slack.table(), pd=pagerduty.table()) as direct:
        direct.send(finding("a", evidence=evidence))
        eventually(lambda: slack.taken and pagerduty.taken)
    figures = json.loads(slack.taken[0])["blocks"][2]["text"]["text"].splitlines()
    details = json.loads(pagerduty.taken[0])["payload"]["custom_details"]
    assert (len(figures), figures[0][-4:]) == (4, "30 s")
    assert b"down_seconds" not in slack.taken[0]
    assert (details["key_figures"], details["evidence"]) == (figures, evidence)
