"""The values of a server's settings, and when two of them count as the same."""

import math
import re

IMAGE, CAP = "image", "max_num_seqs"
# A flag's value where the flag is left out, where it takes no value, and where its value may not be shown.
ABSENT, PRESENT, HIDDEN = "(absent)", "(present)", "…"

_LIKE_SIZE = 0.02  # The size of the cache follows from the free memory, which differs a little at each start.
_NUMBER = re.compile(r"[0-9]{1,18}(?:\.[0-9]+)?")
# vLLM derives these figures of its cache, so no flag of the same name tells a reader what they mean.
# Each has a label, and a phrase that takes its value.
DERIVED = {
    "kv_cache_max_concurrency": (
        "the number of maximum-length requests that fit in the KV cache",
        "KV cache room for {} maximum-length requests",
    ),
    "kv_cache_size_tokens": ("the KV cache's size in tokens", "a KV cache of {} tokens"),
    "num_gpu_blocks": ("the number of KV cache blocks", "{} KV cache blocks"),
}


def shown(name: str, value: str) -> str:
    """Returns a setting's value for a message. Only a derived figure is rounded."""
    number = number_in(value) if name in DERIVED else None
    return value if number is None else f"{number:,.2f}".removesuffix(".00")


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
