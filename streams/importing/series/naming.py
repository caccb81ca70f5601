"""Finds the metric and the labels behind a legend, with the help of `--metric [WHERE=]NAME`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from streams.errors import InputError
from streams.importing.series.selection import PROGRESS, Selection
from streams.importing.series.store import Labels, NamedMetric
from streams.spelling import closest, did_you_mean

MAX_LEGEND_CHARS = 16_384
BRACES = re.compile(r'\{(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+\}')
VALUE = re.compile(r"value(?: #\w+)?", re.I)
_BY = r"(?:by\s*+\([^()]*+\)\s*+)?"
# This matches a series or its rate. A sum of either is accepted too, since the remaining labels say what it covers.
_QUERY = re.compile(rf"(?:sum\s*+{_BY}\(\s*+)?(i?rate\s*+\(\s*+)?([\w:]++)\s*+(?:\[[^\]]*+\])?[\s)]*+{_BY}", re.I)
_WORD = re.compile(r"[a-zA-Z_][\w:]*+(?<!:)|[a-zA-Z_]\w*+", re.A)
_ARITHMETIC = re.compile(r"[\w:]\(|\bby \(|\s[/+]\s|\*|/[\d.]++$|\[(?:\d++[smhd]|\$\w++)\]")
_LOOSE_LABEL = re.compile(r"""\b(\w++)\s*+[=:](?!~)\s*+["'“”]*+([^,;"'“”{}]*+)""")
_EDGES = " \t-–—:|,/()[]_"  # noqa: RUF001


class _Flag(NamedTuple):
    text: str
    where: str
    metric: NamedMetric


class LegendResolver:
    def __init__(self, flags: Sequence[str], selection: Selection, pod_label: str) -> None:
        self._selection, self._pod_label = selection, pod_label
        roles = {text: re.fullmatch(r"(.+)=(time|pod)", text) for text in flags}
        # By heading in lower case, whether a flag says that the column holds the "time" or the "pod".
        self.roles = {role[1].strip().lower(): role[2] for role in roles.values() if role}
        self._flags = [self._parse_flag(text) for text, role in roles.items() if not role]
        self.unused_flags = dict.fromkeys(flag.text for flag in self._flags)
        self.pods_by_legend: dict[str, None] = {}

    def _parse_flag(self, text: str) -> _Flag:
        split = re.fullmatch(r"([^{]*)=([^={]*(?:\{.*)?)", text, re.S)
        rest, labels = without_labels(split[2] if split else text)
        query = _QUERY.fullmatch(rest)
        if not query or not (name := self._selection.known(query[2])):
            close = closest(query[2] if query else rest, self._selection.names)
            fix = did_you_mean(close) or "give one such as vllm:num_requests_running"
            raise InputError(f"--metric {text[:200]}: inferwatch does not read that metric; {fix}")
        if query[1] and name not in PROGRESS:
            raise InputError(f"--metric {text[:200]}: only the rates of token and step counters can be read")
        return _Flag(text, split[1].strip() if split else "", NamedMetric(name, labels, bool(query[1])))

    def given(self, legend: str, file: str) -> str | None:
        """Returns the metric that the legend spells out or that a flag names, if any."""
        rest, _ = without_labels(legend)
        name = (query := _QUERY.fullmatch(rest)) and self._selection.known(query[2])
        return name or next((flag.metric.name for flag in self._flags_for(file, rest)), None)

    def of_legend(self, legend: str, file: str, labels: Labels) -> NamedMetric | None:
        """Returns the metric and labels of a legend, or None if nothing names it.

        The name is empty if the series is not read.
        """
        rest, own = without_labels("" if VALUE.fullmatch(legend) else legend)
        query, flags = _QUERY.fullmatch(rest), self._flags_for(file, rest)
        words = [query[2]] if query else [word for word in _WORD.findall(rest) if word.lower() != "up"]
        known = [(word, name) for word in words if (name := self._selection.known(word))]
        is_formula = bool(known and not query and _ARITHMETIC.search(rest))
        if len(known) == 1 and not is_formula:
            word, name = known[0]
            # A legend can name the counter of which the query takes the rate.
            flags = [flag for flag in flags if flag.metric.is_rate and flag.metric.name == name]
            is_rate = bool(flags or (query and query[1]) or (name in PROGRESS and "rate" in rest.split()))
            named = NamedMetric(name if name in PROGRESS or not is_rate else "", {}, is_rate)
            rest = "" if query else rest.replace(word, " ")
        else:
            phrase = flags and flags[0].where and not _is_file(flags[0].where, file) and _phrase(flags[0].where)
            if not phrase and (is_formula or (query and re.search("[:_]", query[2]) and (own or query[1]))):
                return NamedMetric("", {})
            if not flags:
                return None
            if len(flags) > 1 and not flags[0].where:
                raise InputError(f"{file}: several --metric flags could name its series; write each as FILE=NAME")
            named, rest = flags[0].metric, "" if is_formula else phrase.sub(" ", rest, count=1) if phrase else rest
        for flag in flags[:1]:
            self.unused_flags.pop(flag.text, None)
        # What is left of a legend names the pod.
        if (pod := " ".join(rest.strip(_EDGES).split())) and self._pod_label not in labels | own:
            own[self._pod_label], self.pods_by_legend[pod] = pod, None
        return named._replace(labels=named.labels | labels | own)

    def _flags_for(self, file: str, legend: str) -> list[_Flag]:
        """Returns the flags that apply, most specific first: by the longest match in the legend, by the file, then for
        all.
        """
        by_words = [flag for flag in self._flags if flag.where and _phrase(flag.where).search(legend)]
        by_file = [flag for flag in self._flags if flag.where and _is_file(flag.where, file)]
        for_all = [flag for flag in self._flags if not flag.where]
        return [*sorted(by_words, key=lambda flag: -len(flag.where)), *by_file, *for_all]


def without_labels(text: str) -> tuple[str, Labels]:
    """Returns the text without its braces, and the labels in them. A name among the labels takes the braces' place."""
    if not (braces := BRACES.search(text)):
        return text.strip(), {}
    # A legend is typed by hand, and a query's selector has matchers of other kinds.
    labels = dict(_LOOSE_LABEL.findall(braces[0]))
    name = labels.pop("__name__", "")
    for stand_in in ("_", ""):
        with suppress(ValueError, IndexError):
            (family,) = text_string_to_metric_families(f"{stand_in}{braces[0]} 0")
            name, labels = "" if stand_in else family.name, family.samples[0].labels
            break
    before = text[: braces.start()]
    return f"{before}{'' if before.endswith(name) else name} {text[braces.end() :]}".strip(), labels


def _phrase(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", re.I)


def _is_file(where: str, file: str) -> bool:
    where = where.removeprefix("./")
    return f"/{file}".endswith(f"/{where}") or any(fnmatchcase(name, where) for name in (file, PurePath(file).name))
