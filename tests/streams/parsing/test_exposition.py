"""The selective parser against prometheus_client's, and against noise."""

import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import parser as text_oracle
from prometheus_client.openmetrics import parser as openmetrics_oracle

from detectors.samples import Problem
from streams.parsing.exposition import ExpositionError, SelectiveParser
from streams.parsing.layouts import LayoutCache
from streams.parsing.reading import Reading, read_body
from tests.servers import vllm_body

WANTED = frozenset({"vllm:running", "running", "a_b"})

names = st.sampled_from([*sorted(WANTED), "vllm:running_total", "run", "other"])
label_values = st.text(st.sampled_from('ab \\"\n{},=#é模\t'), max_size=8)
labels = st.dictionaries(st.sampled_from(["engine", "model_name", "le_", "x1"]), label_values, max_size=4)
values = st.one_of(
    st.floats().map(repr), st.integers(0, 10**12).map(str), st.sampled_from(["NaN", "+Inf", "-Inf", "1e3"])
)


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


@st.composite
def text_lines(draw):
    pairs = [f"{name}={quoted(text)}" for name, text in draw(labels).items()]
    inside = draw(st.sampled_from([",", ", "])).join(pairs) + (draw(st.sampled_from(["", ","])) if pairs else "")
    braces = f"{{{inside}}}" if pairs or draw(st.booleans()) else ""
    gap, timestamp = draw(st.sampled_from([" ", "  ", "\t"])), draw(st.sampled_from(["", " 1790000000000"]))
    return f"{draw(names)}{braces}{gap}{draw(values)}{timestamp}"


class Parser(LayoutCache):
    def parse(self, body):
        return list(zip(*self.read(body), strict=True))


def new_parser():
    return Parser(SelectiveParser(WANTED, lambda name, found: (name, found)), list)


def comparable(series):
    return [(name, found, "NaN" if math.isnan(value) else float(value)) for (name, found), value in series]


def by_oracle(oracle, body):
    samples = [sample for family in oracle.text_string_to_metric_families(body) for sample in family.samples]
    return comparable(((sample.name, sample.labels), sample.value) for sample in samples if sample.name in WANTED)


@settings(max_examples=500)
@given(
    st.lists(st.one_of(text_lines(), st.sampled_from(["", "# a comment", "# HELP other running 1"]))),
    st.sampled_from(["\n", "\r\n"]),
)
def test_text_reads_as_the_library_reads_it(lines, line_end):
    body, parser = "".join(line + line_end for line in lines), new_parser()
    expected = by_oracle(text_oracle, body)
    assert comparable(parser.parse(body)) == expected
    assert comparable(parser.parse(body)) == expected, "the remembered lines read differently"


@settings(max_examples=300)
@given(st.dictionaries(names, st.tuples(labels, values, st.sampled_from(["", " 1790000000.5"]))))
def test_openmetrics_reads_as_the_library_reads_it(families):
    body = ""
    for name, (found, value, timestamp) in families.items():
        inside = ",".join(f"{label}={quoted(text)}" for label, text in found.items())
        body += f"# TYPE {name} gauge\n{name}{f'{{{inside}}}' if inside else ''} {value}{timestamp}\n"
    body += "# EOF\n"
    assert comparable(new_parser().parse(body)) == by_oracle(openmetrics_oracle, body)


@pytest.mark.parametrize(
    "second",
    [
        *(f"running {text}\na_b 2\n" for text in ("7", "1e+06", ".5", "NaN", "+Inf", "1e999", "3 1790000000000")),
        *(f"running {text}\na_b 2\n" for text in ("1,2", "", "true", "null", '"1"', "[1]")),
        "running 1,2\na_b \n",
        "running [1\na_b 2]\n",
        "running 1\n5\n",
        "running 1\na_b 2",
    ],
)
def test_a_remembered_layout_reads_a_body_as_a_first_reading_does(second):
    def outcome(parser):
        try:
            return comparable(parser.parse(second))
        except ExpositionError as error:
            return str(error)

    used = new_parser()
    used.parse("running 1\na_b 2\n")
    assert outcome(used) == outcome(new_parser())


def test_exemplars_and_quoted_names():
    body = 'running{a="}"} 3 # {trace="x y"} 0.5 17\n{"vllm:running","my.label"="b"} 4\n'
    assert new_parser().parse(body) == [
        (("running", {"a": "}"}), 3),
        (("vllm:running", {"my.label": "b"}), 4),
    ]


@pytest.mark.parametrize("line", ['running{a="b', "running", 'running{a="b"} many', "running{a=b} 1"])
def test_a_wanted_line_that_is_malformed_is_an_error(line):
    with pytest.raises(ExpositionError, match="line 2"):
        new_parser().parse(f"other 1\n{line}")


@settings(max_examples=1500)
@given(
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 9), st.text('{}",=\\\n .-e0NaInf#\x00\r', max_size=6)),
        max_size=5,
    )
)
def test_fuzzed_bodies_give_a_reading_or_a_problem(edits):
    body = vllm_body() + 'vllm:time_to_first_token_seconds_bucket{le="0.5",model_name="chat"} 1\n'
    body += 'vllm:time_to_first_token_seconds_sum{model_name="chat"} 1\n'
    body += 'vllm:time_to_first_token_seconds_count{model_name="chat"} 1\n'
    for position, removed, inserted in edits:
        body = body[: 2 * position] + inserted + body[2 * position + removed :]
    assert isinstance(read_body(body), Reading | Problem)


@given(st.text())
def test_any_text_parses_or_is_refused(text):
    with contextlib.suppress(ExpositionError):
        assert all(name in WANTED for (name, _), _ in new_parser().parse("running" + text))
