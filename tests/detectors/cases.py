"""What the tables of cases are built from: short series, seeded noise, and one rule playing alone."""

import random
import re
from dataclasses import replace

import pytest

from detectors.rules import RULES
from detectors.samples import Round
from detectors.settings import Settings
from detectors.window.group import Window
from detectors.window.series import OF_ENGINE, Series
from tests.scenes import CHAT, SCRAPER, START_MS, at, judge, rounds_of, second_of


def table(names, cases):
    """Parametrize by a dict, whose keys say what each case shows."""
    return pytest.mark.parametrize(names, cases.values(), ids=cases)


def series_of(count=None, every=5, running=0, waiting=0, **columns):
    """Each column is a list, or one number for every reading."""
    given = {"running": running, "waiting": waiting, **columns}
    count = count or max(len(column) for column in given.values() if isinstance(column, list))
    filled = {name: column if isinstance(column, list) else [column] * count for name, column in given.items()}
    series = Series(OF_ENGINE)
    for n in range(count):
        row = [filled[name][n] if name in filled else None for name in OF_ENGINE]
        series.append(START_MS + n * every * 1000, filled["running"][n], filled["waiting"][n], row)
    return series


def window_of(*rounds, every=5):
    """After these rounds, each a list of pod samples. Its clock starts at 0."""
    window = Window(CHAT)
    for number, pods in enumerate(rounds):
        window.observe(number * every * 1000, Round(CHAT, number * every * 1000, every * 1000, SCRAPER, number, pods))
    return window


def noisy(value, spread, seed, lasting=30):
    """Times a log-normal factor, which is drawn anew every `lasting` seconds."""
    return lambda second: at(value, second) * random.Random(f"{seed}/{second // lasting}").lognormvariate(0, spread)


def then(before, after, second=900):
    return lambda now: at(before if now < second else after, now)


def by_period(*values):
    return lambda second: values[int(second // 30) % len(values)]


def only(*names, **settings):
    """The settings are those of the first rule."""
    rules = {name: replace(rule.defaults, enabled=name in names) for name, rule in RULES.items()}
    return Settings(rules | {names[0]: replace(rules[names[0]], **settings)})


def alone(rule, *parts, seconds=1200, interval=30, **settings):
    return judge(rounds_of(parts, seconds, interval), only(rule, **settings))


def rescaled(rounds, counter, factor):
    """As if each engine's counter had risen by `factor` times as much."""
    latest = {}
    for round_ in rounds:
        for key, engine in (((pod.pod, engine.engine), engine) for pod in round_.pods for engine in pod.engines):
            count = getattr(engine, counter)
            before, total = latest.get(key, (count, count))
            latest[key] = count, total + (count - before) * at(factor, second_of(round_))
            setattr(engine, counter, latest[key][1])
    return rounds


def counting(rounds, name="chat-0", **per_second):
    """Gives a pod, or each of its engines, counters that rise at these rates."""
    totals = dict.fromkeys(per_second, 1000.0)
    for round_ in rounds:
        for counter, rate in per_second.items():
            totals[counter] += at(rate, int(second_of(round_))) * round_.interval_ms / 1000
            for pod in (pod for pod in round_.pods if pod.pod == name):
                for holder in [pod] if hasattr(pod, counter) else pod.engines:
                    setattr(holder, counter, totals[counter])
    return rounds


def window_after(rounds):
    window = Window(CHAT)
    for round_ in rounds:
        window.observe(round_.time_ms, round_)
    return window


def cause_of(findings):
    return findings[0].diagnosis.cause if findings else None


def timeline(findings):
    return [(second_of(finding), finding.resolution or finding.diagnosis.severity) for finding in findings]


def told(finding):
    """What a reader gets: from which second the fault is dated, the summary and the evidence."""
    return (finding.since_ms - START_MS) / 1000, finding.diagnosis.summary, finding.diagnosis.evidence


def unmentioned(finding, *terms):
    """Returns the names and figures that the finding's summary lacks, whatever sentence they stand in."""
    return [term for term in terms if not re.search(rf"(?<![\w.]){re.escape(term)}(?!\w)", finding.diagnosis.summary)]


def diagnosed(finding):
    """The same without the words: from which second the fault is dated, the cause and the evidence."""
    return (finding.since_ms - START_MS) / 1000, finding.diagnosis.cause, finding.diagnosis.evidence
