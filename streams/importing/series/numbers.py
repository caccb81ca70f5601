"""Numbers as Grafana and spreadsheets write them: `1.2 K`, `45%`, `300 ms`, `1.234,5`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_MISSING = {"", "-", "–", "—", "null", "nan", "undefined", "none", "na", "n/a", "#n/a", "no data", "no value"}  # noqa: RUF001
_MISSING |= {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
_SPACES = " \u00a0\u202f\u2009'\u2019"
_NUMBER = re.compile(
    rf"'?([-+\u2212]?)([.,]?\d++(?:[.,]\d*+|[{_SPACES}]\d{{3}}(?!\d))*+)(?:e([-+]?\d{{1,3}}))?\s*+(.*)", re.I
)
_NO_SPACES = str.maketrans("", "", _SPACES)
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{2,3})*[.,]\d{3}")
_MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6, "mil": 1e6, "b": 1e9, "bil": 1e9, "g": 1e9, "t": 1e12, "tri": 1e12}
SECONDS_IN = {"ns": 1e-9, "µs": 1e-6, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "hour": 3600.0}
SECONDS_IN |= {"minute": 60.0, "day": 86_400.0, "week": 604_800.0, "year": 31_536_000.0}
SECONDS_IN |= {f"{unit}s": seconds for unit, seconds in SECONDS_IN.items() if len(unit) > 2}
# By suffix: what to multiply by, and the unit that then remains.
_UNITS = {"%": (1.0, "%")} | {suffix: (size, "") for suffix, size in _MULTIPLES.items()}
_UNITS |= {suffix: (seconds, "s") for suffix, seconds in SECONDS_IN.items()}
_UNITS |= {f"{prefix}ib": (1024.0**power, "B") for power, prefix in enumerate("kmgt", 1)}
_UNITS |= {f"{prefix}b": (1000.0**power, "B") for power, prefix in enumerate("kmgt", 1)}
_COUNTED = re.compile(r"(k|mil|bil|tri|[mbgt](?= ))?\s*+(?:req(?:uest)?s?|tok(?:en)?s?|ops|c|t)?(/s|ps)?")
_MAX_CELL_CHARS, _WORDS_KEPT = 400, 40


class Number(NamedTuple):
    value: float
    # The place value of the last digit.
    last_digit: float
    # "%", "s", "/s", "B" or none.
    unit: str


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    match = _NUMBER.fullmatch(cell[:_MAX_CELL_CHARS])
    return bool(match and _unit(match[4]))


@dataclass
class DecimalMarks:
    """The evidence about a column's decimal mark. A cell such as `1,234` is ambiguous by itself."""

    decimal: set[str] = field(default_factory=set)
    # The first cell that could be read either way, and its line.
    ambiguous: tuple[str, int] | None = None
    has_bare_number: bool = False
    # The first few cells that are not numbers.
    words: list[str] = field(default_factory=list)

    def note(self, cell: str, line: int) -> None:
        if cell.isdigit():
            self.has_bare_number |= cell != "0"
        elif match := _NUMBER.fullmatch(cell[:_MAX_CELL_CHARS]):
            marks = [each for each in match[2] if each in ".,"]
            # A number before K or Mil has no thousands separator.
            if _MAY_BE_THOUSANDS.fullmatch(match[2]) and not match[3] and _MULTIPLES.get(match[4].lower(), 1) == 1:
                self.ambiguous = self.ambiguous or (cell, line)
            elif marks:
                self.decimal.add(marks[-1] if marks.count(marks[-1]) == 1 else other_mark(marks[-1]))
        elif len(self.words) < _WORDS_KEPT:
            self.words.append(cell[:60])


def other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def parse_number(cell: str, decimal_mark: str) -> Number:
    if cell.isascii() and cell.isdigit():
        return Number(float(cell), 1.0, "")
    match = _NUMBER.fullmatch(cell) if len(cell) <= _MAX_CELL_CHARS else None
    if match is None or (unit := _unit(match[4])) is None:
        raise ValueError("is not a number, or has an unknown unit")
    whole, _, fraction = match[2].translate(_NO_SPACES).partition(decimal_mark)
    if (fraction and not fraction.isdigit()) or (whole and not whole.isdigit() and not _GROUPED.fullmatch(whole)):
        raise ValueError(f"does not have the decimal mark {decimal_mark!r}, as other cells do")
    sign, exponent = "" if match[1] in "+" else "-", int(match[3] or 0)
    value = float(f"{sign}{whole.replace(other_mark(decimal_mark), '')}.{fraction}e{exponent}")
    # The result is rounded, because 1.1 times 1000 is not quite whole in floating point.
    scaled = value if unit[0] == 1 else float(f"{value * unit[0]:.15g}")
    return Number(scaled, float(f"1e{exponent - len(fraction)}") * unit[0], unit[1])


def _unit(suffix: str) -> tuple[float, str] | None:
    # A small m is as likely minutes as millions.
    if suffix != "m" and suffix.lower() in _UNITS:
        return _UNITS[suffix.lower()]
    counted = _COUNTED.fullmatch(suffix.lower())
    return (_MULTIPLES[counted[1] or ""], "/s" if counted[2] else "") if counted else None
