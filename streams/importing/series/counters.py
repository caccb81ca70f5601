"""Keeps a counter that is not one, or has lost its last digits, from looking like a stall."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from itertools import pairwise
from statistics import median

from streams.errors import InputError
from streams.importing.series.intake import listed
from streams.importing.series.selection import CACHE_USE, COUNTERS, PROGRESS, WHOLE_NUMBERS
from streams.importing.series.store import Batch, Piece, Samples, Store

# A counter falls only when its server restarts.
_MOST_FALLS, _MOST_FALLING_SHARE = 2, 0.15
# In units of the last digit. Below the first, one reading may equal the last by rounding alone.
_CLEAR_MOVE, _USABLE_MOVE = 2, 5
_ADVICE = "export with Formatted data switched off"


def magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def believable(pieces: Sequence[Piece], store: Store, assume: Callable[[str], None]) -> list[Piece]:
    """A metric of one batch stays or goes as a whole, since the series of a pod are added up."""
    claimed: dict[tuple[Batch, str, bool], list[Piece]] = defaultdict(list)
    for piece in pieces:
        if piece.is_claimed:
            claimed[piece.batch, piece.name, piece.is_rate].append(piece)
    dropped: set[Piece] = set()
    rounded = []
    for (batch, name, is_rate), alike in claimed.items():
        if name in CACHE_USE:
            _scale_percentages(alike, store, assume)
        elif is_rate:
            assume(f"{name} is rebuilt from its rate, so a stall shows late or not at all, by the rate's window.")
        elif name in COUNTERS:
            _refuse_rate(alike, store)
            if name in PROGRESS and not any(len(set(store.samples(piece).values())) > 1 for piece in alike):
                assume(f"{name} is left out of {batch.file}: it never moves, so it may be a rate or be rounded.")
                dropped.update(alike)
            elif name in PROGRESS and any(map(is_rounded, alike)):
                assume(f"{name} is rounded in {batch.file}, so a stall may go unseen; {_ADVICE}.")
            elif any(_is_too_coarse(piece, store) for piece in alike):
                rounded.append(name)
                dropped.update(alike)
    if rounded:
        assume(f"Counters that are rounded too much to show their growth are left out: {listed(rounded)}; {_ADVICE}.")
    return [piece for piece in pieces if piece not in dropped]


def _scale_percentages(pieces: list[Piece], store: Store, assume: Callable[[str], None]) -> None:
    peak, first = max(max(store.samples(piece).values()) for piece in pieces), pieces[0]
    # Some pollers write "pct" over vLLM's own fraction, which shows where a full cache stops just at 1.
    is_percent = 1.5 < peak <= 100 or (first.is_percent and not 0.95 <= peak <= 1)
    if is_percent != first.is_percent or (is_percent and 0 < peak <= 1):
        unit = "a percentage" if is_percent else "a fraction"
        assume(f"The cache's use reaches {peak:g} in {first.batch.file}, and is taken as {unit}.")
    for piece in pieces if is_percent else ():
        piece.scale = 0.01


def _refuse_rate(pieces: list[Piece], store: Store) -> None:
    for piece in pieces:
        values = list(store.samples(piece).values())
        moves = [later - earlier for earlier, later in pairwise(values) if later != earlier]
        falls = sum(move < 0 for move in moves)
        is_falling = falls > max(_MOST_FALLS, _MOST_FALLING_SHARE * len(moves))
        # A steady rate that drops to 0 and comes back, where a counter would go on rising.
        is_falling |= falls > 0 and len(moves) <= 2 * falls and len(values) > 10 * len(moves) and _comes_back(values)
        if is_falling or (piece.name in WHOLE_NUMBERS and any(value % 1 for value in values)):
            sign = "fall" if is_falling else "have fractions"
            fix = f"; for a rate per second, give --metric 'rate({piece.name})'" if piece.name in PROGRESS else ""
            raise InputError(
                f"{piece.place}: {piece.name} is a counter, but these values {sign}, as a rate's do. "
                f"Export the counter itself, without rate() or increase(){fix}"
            )


def _comes_back(values: list[float]) -> bool:
    return values[0] == values[-1] != 0


def is_rounded(piece: Piece) -> bool:
    finest = 1 if piece.name in WHOLE_NUMBERS else 0.05
    return not piece.is_rate and any(worth > finest for worth in piece.last_digits.values())


def _is_too_coarse(piece: Piece, store: Store) -> bool:
    if not is_rounded(piece):
        return False
    values = store.samples(piece).values()
    moves = [(b - a) / piece.last_digits.get(magnitude(b), 1) for a, b in pairwise(values) if b > a]
    return median(moves) < _USABLE_MOVE if moves else max(piece.last_digits.values()) > 1


def without_doubtful_repeats(samples: Samples, piece: Piece, gauges_moved_ms: Container[int]) -> Samples:
    """A rounded counter shows a stall only if it stops after clear moves, while every gauge stands still too."""
    kept: Samples = {}
    moves = [0.0, 0.0]
    for (_, earlier), (time_ms, value) in pairwise([(0, math.inf), *samples.items()]):
        last_digit = piece.last_digits.get(magnitude(value), 1)
        if value != earlier:
            # The last move before a stall is that of part of an interval.
            moves = [moves[1], value - earlier]
        elif time_ms in gauges_moved_ms:
            moves = [0.0, 0.0]
        if last_digit <= 1 or max(moves) >= _CLEAR_MOVE * last_digit:
            kept[time_ms] = value
    return kept


def from_rate(samples: Samples, step_ms: int) -> Samples:
    """A counter that has this rate."""
    counter: Samples = {}
    total, last_ms = 0.0, None
    for time_ms, rate in samples.items():
        total += max(0, rate) * min(time_ms - (last_ms or time_ms), 2 * step_ms) / 1000
        counter[time_ms], last_ms = total, time_ms
    return counter
