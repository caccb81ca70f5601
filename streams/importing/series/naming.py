"""Finds the metric and the labels behind a legend, with the help of `--metric [WHERE=]NAME`."""

import difflib
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from streams.errors import InputError
from streams.importing.series.selection import PROGRESS, Selection
from streams.importing.series.selectors import matchers_in, parse_series
from streams.importing.series.store import Labels, Named

MAX_LEGEND_CHARS = 16_384
_WORD = re.compile(r"[a-zA-Z_][\w:]*+(?<!:)|[a-zA-Z_]\w*+", re.A)
_RATE = re.compile(r"i?rate\s*+\((.*?)(?:\[[^\]]*+\])?\s*+\)", re.I | re.S)
_SUM = re.compile(r"sum\s*+(?:by\s*+\([^()]*+\)\s*+)?\((.*?)\)(?:\s*+by\s*+\([^()]*+\))?", re.I | re.S)
_ARITHMETIC = re.compile(r"[\w:]\(|\bby \(|\s[/+]\s|\*|/[\d.]++$|\[(?:\d++[smhd]|\$\w++)\]")
_BRACES = re.compile(r"\{.*\}", re.S)
_BARE_LABEL = re.compile(r'\b(\w++)\s*+[=:]\s*+["“”]*+([^,;"“”{}]*+)')
VALUE = re.compile(r"value(?: #\w+)?", re.I)
_EDGES = " \t-–—:|,/()[]_"  # noqa: RUF001


class _Flag(NamedTuple):
    text: str
    where: str | None
    metric: Named


class Naming:
    def __init__(self, flags: Sequence[str], selection: Selection, pod_label: str) -> None:
        self._selection, self._pod_label = selection, pod_label
        roles = {text: re.fullmatch(r"(.+)=(time|pod)", text) for text in flags}
        # By heading in lower case, whether a flag says that the column holds the "time" or the "pod".
        self.roles = {role[1].strip().lower(): role[2] for role in roles.values() if role}
        self._flags = [self._parse_flag(text) for text, role in roles.items() if not role]
        self._used: set[str] = set()
        self.pods_by_legend: dict[str, None] = {}

    @property
    def unused_flags(self) -> list[str]:
        return [flag.text for flag in self._flags if flag.text not in self._used]

    def given(self, legend: str, file: str) -> str | None:
        """The metric that the legend spells out, or that a flag names."""
        if (found := _expression(legend)) and (name := self._selection.known(found.name)):
            return name
        return flag.metric.name if (flag := self._flag_for(file, legend)) else None

    def _parse_flag(self, text: str) -> _Flag:
        split = re.fullmatch(r"([^{]*)=([^={]*(?:\{.*)?)", text, re.S)
        where, expression = (split[1].strip(), split[2]) if split else (None, text)
        metric = _expression(expression)
        if metric is None or not (name := self._selection.known(metric.name)):
            close = difflib.get_close_matches(metric.name if metric else expression, sorted(self._selection.names), 1)
            raise InputError(
                f"--metric {text[:200]}: that is no metric that is read; "
                + (f"did you mean {close[0]}?" if close else "give one such as vllm:num_requests_running")
            )
        if metric.is_rate and name not in PROGRESS:
            raise InputError(f"--metric {text[:200]}: only the rates of token and step counters can be read")
        return _Flag(text, where or None, metric._replace(name=name))

    def of_legend(self, legend: str, file: str, labels: Labels) -> Named | None:
        """None if nothing names it. The name is empty for a series that is known not to be read."""
        found = _expression(legend)
        if found and (name := self._selection.known(found.name)):
            # A legend can name the counter of which the query takes the rate.
            is_rate = found.is_rate or self._is_flagged_as_rate(name, file, legend)
            return Named(name if not is_rate or name in PROGRESS else "", labels | found.labels, is_rate)
        rest, labels = _without_labels(legend, labels)
        words = [word for word in _WORD.findall(rest) if word.lower() != "up" and self._selection.known(word)]
        is_formula = bool(words and _ARITHMETIC.search(rest))
        if len(words) == 1 and not is_formula and (name := self._selection.known(words[0])):
            is_rate = self._is_flagged_as_rate(name, file, legend) or (name in PROGRESS and "rate" in rest.split())
            return Named(name, self._with_pod(labels, rest.replace(words[0], " ")), is_rate)
        flag = self._flag_for(file, rest)
        phrase = _phrase(flag.where) if flag and flag.where and not _is_file(flag.where, file) else None
        is_other_metric = found and re.search("[:_]", found.name) and (found.labels or found.is_rate)
        if (is_formula or is_other_metric) and not phrase:
            return Named("", {})
        if flag is None:
            return None
        self._used.add(flag.text)
        rest = "" if is_formula else phrase.sub(" ", rest, count=1) if phrase else rest
        return flag.metric._replace(labels=flag.metric.labels | self._with_pod(labels, rest))

    def _is_flagged_as_rate(self, name: str, file: str, legend: str) -> bool:
        for flag in self._flags:
            is_here = not flag.where or _is_file(flag.where, file) or _phrase(flag.where).search(legend)
            if flag.metric.is_rate and flag.metric.name == name and is_here:
                self._used.add(flag.text)
                return True
        return False

    def _flag_for(self, file: str, legend: str) -> _Flag | None:
        """The most particular: by the longest words of the legend, then by the file, then for all."""
        by_words = [flag for flag in self._flags if flag.where and _phrase(flag.where).search(legend)]
        by_words.sort(key=lambda flag: -len(flag.where or ""))
        by_file = [flag for flag in self._flags if flag.where and _is_file(flag.where, file)]
        for_all = [flag for flag in self._flags if not flag.where]
        if not by_words and not by_file and len({flag.text for flag in for_all}) > 1:
            raise InputError(f"{file}: several --metric flags could name its series; write each as FILE=NAME")
        return next(iter((*by_words, *by_file, *for_all)), None)

    def _with_pod(self, labels: Labels, rest: str) -> Labels:
        """What is left of a legend names the pod."""
        pod = " ".join(rest.strip(_EDGES).split())
        if not pod or self._pod_label in labels:
            return labels
        self.pods_by_legend[pod] = None
        return labels | {self._pod_label: pod}


def _without_labels(legend: str, labels: Labels) -> tuple[str, Labels]:
    """The rest of the legend, and these labels with those in its braces."""
    if braces := _BRACES.search(legend):
        series = parse_series(braces[0])
        labels = labels | (series[1] if series else dict(_BARE_LABEL.findall(braces[0])))
        legend = legend.replace(braces[0], " ")
    return "" if VALUE.fullmatch(legend.strip()) else legend, labels


def _expression(text: str) -> Named | None:
    """A series, or its rate. A sum of either is as good, since the labels that remain say what it covers."""
    text = text.strip()
    if summed := _SUM.fullmatch(text):
        text = summed[1].strip()
    if rate := _RATE.fullmatch(text):
        text = rate[1].strip()
    if (series := parse_series(text)) and series[2] == len(text):
        return Named(series[0], series[1], bool(rate))
    # A query's own selector can have matchers of other kinds.
    if selector := re.fullmatch(r"([\w:]++)\{([^{}]*+)\}", text):
        labels = {label: value for label, operator, value in matchers_in(selector[2]) if operator == "="}
        return Named(selector[1], labels, bool(rate)) if "~" in text or "!=" in text else None
    return None


def _phrase(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", re.I)


def _is_file(where: str, file: str) -> bool:
    where = where.removeprefix("./")
    return any(where == name or fnmatchcase(name, where) for name in (file, PurePath(file).name)) or file.endswith(
        f"/{where}"
    )
