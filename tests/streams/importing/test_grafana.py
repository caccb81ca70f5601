"""Grafana's CSV, as it is exported and as spreadsheets save it again."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from streams.errors import InputError
from streams.importing.series.dates import in_zone, parse_times
from streams.importing.series.numbers import parse_number
from streams.importing.settings import FileSettings
from tests.streams.importing.saved_series import (
    CACHE,
    RUNNING,
    START,
    TOKENS,
    WAITING,
    answer,
    date,
    fleet,
    incidents,
    only,
    read,
    selector,
    short,
    stepped,
    table,
    values,
)

SERIES = stepped(fleet(seconds=240, pods="ab", tokens=500), 15, until=230)
CLEAN = table(SERIES)


def spelled(pattern, zone=UTC):
    return lambda time: datetime.fromtimestamp(time, zone).strftime(pattern)


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def long(header, cells):
    rows = (
        ",".join(cells(date(at), name, labels, str(value)))
        for (name, labels), each in SERIES.items()
        for at, value in each
    )
    return "\n".join([header, *rows])


SAME = {
    "Excel's first line": "\ufeffsep=;\r\n" + table(SERIES, separator=";"),
    "UTF-16 with tabs": table(SERIES, separator="\t").encode("utf-16"),
    "decimal commas": table(SERIES, value=german, separator=";"),
    "thousands": table(SERIES, value=lambda value: f"{value:,}"),
    "thousands with spaces": table(SERIES, value=lambda value: f"{value:,}".replace(",", "\u202f")),
    "percent": table(SERIES, value=lambda value: "25%" if value == 0.25 else str(value)),
    "times a hundred": table(SERIES, value=lambda value: "25" if value == 0.25 else str(value)),
    "titles, empty rows and a total": "Outage\nDate,2023-11-14\n\n" + CLEAN.replace("\r\n", ",\n,,\n") + "Total,1,2\n",
    "old Mac": CLEAN.replace("\r\n", "\r"),
    "newest first": "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    "tables one after another": table(only(SERIES, RUNNING, CACHE)) + "\n\ufeff" + table(only(SERIES, WAITING, TOKENS)),
    "capitals": table(SERIES, lambda name, labels: selector(name.upper(), [(k.upper(), v) for k, v in labels])).replace(
        "Time", "TIME"
    ),
    "verbose legend": table(SERIES, lambda name, labels: selector("", (("__name__", name), *labels))),
    "milliseconds": table(SERIES, time=lambda time: time * 1000),
    "days of a spreadsheet": table(SERIES, time=lambda time: f"{time / 86400 + 25569:.8f}"),
    "offset": table(SERIES, time=spelled("%Y-%m-%dT%H:%M:%S.000%z", timezone(timedelta(hours=-5)))),
    "American": table(SERIES, time=spelled("%m/%d/%Y, %I:%M:%S %p")),
    "British": table(SERIES, time=spelled("%d/%m/%y %H:%M:%S")),
    "German": table(SERIES, time=spelled("%d.%m.%Y %H:%M:%S")),
    "JavaScript": table(SERIES, time=spelled("%a %b %d %Y %H:%M:%S GMT%z (CET)", timezone(timedelta(hours=1)))),
    "date apart": table(SERIES, time=spelled("%Y-%m-%d@%H:%M:%S")).replace("@", ",").replace('"Time"', "Date,Time"),
    "table format": long(
        "Time,__name__,job,instance,pod,model_name,engine,Value #A",
        lambda time, name, labels, value: (time, name, *dict(labels).values(), value),
    ),
    "series to rows": long(
        "Series,Time,Value",
        lambda time, name, labels, value: ('"' + selector(name, labels).replace('"', '""') + '"', time, value),
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_same_rounds_as_the_answer(tmp_path, form):
    assert read(tmp_path, SAME[form]) == read(tmp_path, answer(SERIES))


@pytest.mark.parametrize("missing", ["", "null", "NaN", "undefined", "-", "∞"])
def test_a_missing_cell_is_no_zero(tmp_path, missing):
    rounds = read(tmp_path, CLEAN.replace(",3500,", f",{missing},"))
    assert values(rounds, "generation_tokens")[:3] == [2000, None, 5000]


def test_the_zone(tmp_path):
    local, assumed = table(SERIES, time=spelled("%Y-%m-%d %H:%M:%S", ZoneInfo("Asia/Tokyo"))), []
    assert read(tmp_path, local, zone="Asia/Tokyo") == read(tmp_path, CLEAN, assumed=assumed)
    assert any("read as UTC" in sentence for sentence in assumed)


def times(*texts, **settings):
    files = FileSettings(**settings)
    moments = parse_times(dict.fromkeys(texts, 1), "Time", "f", files, lambda _: None)
    return [each // 1000 for each in in_zone([moments[text] for text in texts], files, lambda _: None)]


def test_the_hour_that_comes_twice():
    texts = [f"2023-10-29 {clock}:00" for clock in ("01:30", "02:00", "02:30", "02:00", "02:30", "03:00")]
    found = times(*texts, zone="Europe/Berlin")
    assert found == list(range(found[0], found[0] + 6 * 1800, 1800)) == times(*texts[::-1], zone="Europe/Berlin")[::-1]


def test_midnight_tells_the_day_from_the_month_and_a_flag_the_year():
    assert times("03/04/2026 23:59:45", "04/04/2026 00:00:00") == times("2026-04-03 23:59:45", "2026-04-04 00:00:00")
    assert times("Nov 14 22:20:00", year=2023) == times("11/14 22:20:00", year=2023) == [START]


@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("1.1 K", 1100, ""),
        ("1.23 Mil", 1_230_000, ""),
        ("300 ms", 0.3, "s"),
        ("1.5 mins", 90, "s"),
        ("45%", 45, "%"),
        ("1.2K req/s", 1200, "/s"),
        ("1.5E+03", 1500, ""),
        ("-1,234.5", -1234.5, ""),
        ("2 KiB", 2048, "B"),
    ],
)
def test_formatted_values(cell, value, unit):
    number = parse_number(cell, ".")
    assert (number.value, number.unit) == (value, unit)


@pytest.mark.parametrize("tokens", [0, 60_000, 900_000, 1_230_000, 5 * 10**9])
def test_a_rounded_counter_is_no_stall(tmp_path, tokens):
    assumed = []
    assert incidents(read(tmp_path, table(stepped(fleet(5, tokens=tokens), 5), value=short), assumed=assumed)) == []
    assert any("rounded" in sentence for sentence in assumed)


def test_a_rounded_counter_that_moved_clearly_shows_a_stall(tmp_path):
    rounds = read(tmp_path, table(stepped(fleet(hang=(300, 480)), 15), value=short))
    assert incidents(rounds) == [("engine_stall", "a", None), ("engine_stall", "a", "recovered")]


def test_legends(tmp_path):
    words = {RUNNING: "Num Running", WAITING: "Num Waiting", CACHE: "Cache", TOKENS: "Tokens"}
    text = table(SERIES, lambda name, labels: f"{words[name]} - {dict(labels)['pod']}")
    with pytest.raises(InputError, match=r"No metric is known for 'Num Running - a', .* --metric COLUMN="):
        read(tmp_path, text)
    expected = read(tmp_path, table(SERIES, lambda name, labels: selector(name, labels[2:3])))
    assert read(tmp_path, text, metric=[f"{legend.lower()}={name}" for name, legend in words.items()]) == expected
    assert read(tmp_path, table(SERIES, lambda name, labels: f"{name} {dict(labels)['pod']}")) == expected
    assert read(tmp_path, table(SERIES, lambda name, labels: f"{name}{{pod={dict(labels)['pod']}}}")) == expected


def test_a_lone_value_is_one_pod(tmp_path):
    text, assumed = table(only(stepped(fleet(pods="a"), 15), RUNNING), lambda *_: "Value"), []
    assert set(values(read(tmp_path, text, metric=[RUNNING], assumed=assumed), "running", "server")) == {8}
    assert any("No label names a pod" in sentence for sentence in assumed)


def test_a_formula_is_left_out_and_a_rate_is_rebuilt(tmp_path):
    series = {key: [(at, 100 if key[0] == TOKENS else value) for at, value in each] for key, each in SERIES.items()}
    legends, assumed = {TOKENS: "rate({}[1m])", CACHE: "100 * {}"}, []
    text = table(series, lambda name, labels: legends.get(name, "{}").format(selector(name, labels)))
    rounds = read(tmp_path, text, assumed=assumed)
    assert (values(rounds, "generation_tokens")[:3], set(values(rounds, "kv_usage"))) == ([0, 1500, 3000], {None})
    assert any(f"no rule reads them: 100 * {CACHE}" in sentence for sentence in assumed)


REFUSED = {
    "line 2: '03/04/2023 22:20:05' may have the day or the month first": table(
        SERIES, time=spelled("03/04/%Y %H:%M:%S")
    ),
    "line 2: the time '22:20:05' has no date": table(SERIES, time=spelled("%H:%M:%S")),
    "line 2: the time '11/14 22:20:05' has no year; give it with --year": table(SERIES, time=spelled("%m/%d %H:%M:%S")),
    "line 2: .* has the zone CST": table(SERIES, time=spelled("%Y-%m-%d %H:%M:%S CST")),
    "line 2: .* has lost its digits": table(SERIES, time=lambda _: "1.7E+12"),
    "times have lost their seconds": table(SERIES, time=spelled("%Y-%m-%d %H:%M")),
    "line 2: it has more cells than the header": CLEAN.replace("0.25", "0,25"),
    "line 3, column 4: 'lots' is not a number": CLEAN.replace(",3500,", ",lots,"),
    "line 2, column 2: '8%' has a unit": CLEAN.replace(",8,", ",8%,"),
    "line 2: the ',' in '1,250' may mark decimals or thousands": table(
        only(SERIES, RUNNING), value=lambda _: "1,250", separator=";"
    ),
    "several series look alike": table(only(SERIES, RUNNING, WAITING), lambda *_: RUNNING),
    "line 1: more than 20,000 columns": "Time" + ",x" * 20_001 + "\n",
}


@pytest.mark.parametrize("says", REFUSED)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, says):
    with pytest.raises(InputError, match=f"file-0.*{says}"):
        read(tmp_path, REFUSED[says])
