"""Checks imported counters, so that a rate or a rounded counter is not mistaken for a stall."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median

from streams.errors import InputError
from streams.importing.series.selection import CACHE_USE, COUNTERS, PROGRESS, WHOLE_NUMBERS
from streams.importing.series.store import Piece, Samples, Store, grouped

# A counter falls only when its server restarts.
_MOST_FALLS, _MOST_FALLING_SHARE = 2, 0.15
# These are in units of the last digit. Below `_CLEAR_MOVE`, a reading may equal the previous one through rounding
# alone.
_CLEAR_MOVE, _USABLE_MOVE = 2, 5
_MOST_PERCENT = 101
_ADVICE = "export with Formatted data switched off"


def magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def plausible(pieces: Sequence[Piece], store: Store, assume: Callable[[str], None]) -> list[Piece]:
    """Returns the pieces whose values fit their metric.

    A batch's metric is kept or dropped whole, as a pod's series are summed.
    """
    kept = [piece for piece in pieces if not piece.is_claimed]
    for alike in grouped((each for each in pieces if each.is_claimed), attrgetter("batch", "name", "is_rate")):
        batch, name = alike[0].batch, alike[0].name
        if name in CACHE_USE:
            if (peak := max(max(store.samples(piece).values()) for piece in alike)) > _MOST_PERCENT:
                assume(f"{name} is left out of {batch.file}: it reaches {peak:g}, so it is not KV cache usage.")
                continue
            _scale_percentages(alike, peak, assume)
        elif alike[0].is_rate:
            assume(f"{name} is rebuilt from its rate, so the rate's window may delay or hide a stall.")
        elif name in COUNTERS and (flaw := _flaw_of_counter(alike, store)):
            assume(f"{name} is left out of {batch.file}: {flaw}.")
            continue
        elif name in PROGRESS and any(map(is_rounded, alike)):
            assume(f"{name} is rounded in {batch.file}, so a stall may go unseen; {_ADVICE}.")
        kept += alike
    return kept


def _scale_percentages(pieces: list[Piece], peak: float, assume: Callable[[str], None]) -> None:
    first = pieces[0]
    # Some pollers label vLLM's fraction as "pct". That shows when a full cache peaks at just 1.
    is_percent = peak > 1.5 or (first.is_percent and not 0.95 <= peak <= 1)
    if is_percent != first.is_percent or (is_percent and 0 < peak <= 1):
        unit = "a percentage" if is_percent else "a fraction"
        assume(f"KV cache usage reaches {peak:g} in {first.batch.file}, and is read as {unit}.")
    for piece in pieces if is_percent else ():
        piece.scale = 0.01


def _flaw_of_counter(pieces: list[Piece], store: Store) -> str | None:
    """Returns why these values cannot be the counter that they are said to be, or None if they can."""
    has_moved = is_coarse = False
    for piece in pieces:
        name, values = piece.name, list(store.samples(piece).values())
        moves = [(later - earlier, later) for earlier, later in pairwise(values) if later != earlier]
        falls = sum(move < 0 for move, _ in moves)
        is_falling = falls > max(_MOST_FALLS, _MOST_FALLING_SHARE * len(moves))
        # This catches a steady rate that drops to 0 and comes back, where a counter would keep rising.
        is_falling |= 0 < len(moves) <= 2 * falls and len(values) > 10 * len(moves) and values[0] == values[-1] != 0
        if is_falling or (name in WHOLE_NUMBERS and any(value % 1 for value in values)):
            flaw = f"its values {'fall' if is_falling else 'have fractions'}, as a rate's do and a counter's do not"
            flag = f"'{'COLUMN=' * piece.batch.is_polled}rate({name})'"
            flaw += f"; for a rate per second, give --metric {flag}" if name in PROGRESS else ""
            # A poller's heading was only a guess, so the column is skipped without an error.
            if piece.batch.is_polled:
                return flaw
            raise InputError(f"{piece.place}: export {name} without rate() or increase(): {flaw}")
        # A poller writes 0 for a series that its server lacks.
        has_moved |= bool(moves or (piece.batch.is_polled and values[0]))
        if is_rounded(piece):
            rises = [move / piece.last_digits.get(magnitude(value), 1) for move, value in moves if move > 0]
            is_coarse |= median(rises) < _USABLE_MOVE if rises else max(piece.last_digits.values()) > 1
    if name in PROGRESS:
        return None if has_moved else "it never moves, so it may be a rate or be rounded"
    return f"it is rounded too much to show its growth; {_ADVICE}" if is_coarse else None


def is_rounded(piece: Piece) -> bool:
    finest = 1 if piece.name in WHOLE_NUMBERS else 0.05
    return not piece.is_rate and any(worth > finest for worth in piece.last_digits.values())


def without_rounding_repeats(samples: Samples, piece: Piece, gauges_move: Callable[[int, int], bool]) -> Samples:
    """Drops the repeats of a rounded counter that may not be a stall.

    A stall needs clear increases before it, and gauges that stand still too.
    """
    kept: Samples = {}
    moves = [0.0, 0.0]
    for (earlier_ms, earlier), (time_ms, value) in pairwise([(0, math.inf), *samples.items()]):
        last_digit = piece.last_digits.get(magnitude(value), 1)
        if value != earlier:
            # The last increase before a stall covers only part of an interval, so two increases are kept.
            moves = [moves[1], value - earlier]
        elif gauges_move(earlier_ms, time_ms):
            moves = [0.0, 0.0]
        if last_digit <= 1 or max(moves) >= _CLEAR_MOVE * last_digit:
            kept[time_ms] = value
    return kept


def from_rate(samples: Samples, step_ms: int) -> Samples:
    """Integrates a rate into a counter."""
    counter: Samples = {}
    total, last_ms = 0.0, None
    for time_ms, rate in samples.items():
        total += max(0, rate) * min(time_ms - (last_ms or time_ms), 2 * step_ms) / 1000
        counter[time_ms], last_ms = total, time_ms
    return counter
