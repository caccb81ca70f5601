"""The values of a server's settings, and when two of them count as the same."""

import math
import re

IMAGE, CAP = "image", "max_num_seqs"
# A flag's value where the flag is left out, where it takes no value, and where its value may not be shown.
ABSENT, PRESENT, HIDDEN = "(absent)", "(present)", "…"

_LIKE_SIZE = 0.02  # The size of the cache follows from the free memory, which differs a little at each start.
_NUMBER = re.compile(r"[0-9]{1,18}(?:\.[0-9]+)?")


def number_in(value: str) -> float | None:
    return float(value) if _NUMBER.fullmatch(value) else None


def are_alike(one: str, other: str) -> bool:
    if one == other or (HIDDEN in (one, other) and ABSENT not in (one, other)):
        return True
    first, second = number_in(one), number_in(other)
    if first is None or second is None:
        return False
    # A share, such as gpu_memory_utilization, is chosen and not measured.
    return math.isclose(first, second, rel_tol=_LIKE_SIZE if first > 1 else 0)
