"""Guesses what a table's columns mean, when the author of a polling script chose the headings."""

import re
from collections.abc import Iterable, Iterator, Mapping

from detectors.dialects import DIALECTS, VLLM
from streams.importing.series.selection import OF_PODS, PROGRESS, RUNNING, names_of
from streams.importing.series.store import NamedMetric

# The most certain pattern comes first. Each is matched against the heading's words, without those of `_TIME_FILLER`.
_TIMES = (
    "(epoch|unix)( ?(epoch|time|timestamp|ts))?|(time|timestamp|ts|t) (epoch|unix)",
    "time ?stamp|ts|date ?time|(sampled|scraped|collected|recorded) at",
    "time|clock|iso|date",
    "t|(elapsed|relative|rel|offset)( time| t)?|(time|t) (elapsed|relative|rel|offset)|",
)
_TIME_FILLER = re.compile(r"\b(s|secs?|seconds|[mun]s|millis|utc|local|wall|sample|scrape|poll|iso(?= .)|\d+)\b| iso\b")
_POD = re.compile(r"(pod|instance|endpoint|url|host|hostname|server|replica|worker|backend|port)( id| name| url)?")

# The surest first: a signal, the heading's words without fillers and units, and what the whole heading must hold.
# A bare "pending" may be a pod's phase, "success" that of the poll, and "kv_cache_total" the cache's size.
_SIGNALS = (
    ("running", "running( batch)?( size)?", ""),
    ("running", "processing|active|in ?flight", ""),
    ("waiting", "waiting|queued", ""),
    ("waiting", "(waiting )?queue( depth| size| len| length)?", ""),
    ("waiting", "pending", "req"),
    ("kv_usage", "(kv|cache|kv ?cache) (usage|use|util|utili[sz]ation)", ""),
    ("kv_usage", "(kv|cache|kv ?cache)( used)?", "^(?!.*total)"),
    ("prompt_tokens", "(prompt|input|prefill)( tokens?| toks?)?", "tok|tps|throughput| tput"),
    ("generation_tokens", "(generation|generated|gen|output|completion|decode) (tokens?|toks?)", ""),
    ("generation_tokens", "generation|gen|output|decode", "tps|throughput| tput"),
    ("generation_tokens", "tokens?|toks?|", "^(?!.*req).*(tok.* s|tps|throughput)"),
    ("preemptions", "preemptions?|preempted|preempts?", ""),
    ("finished", "success(es|ful)?|finished|completed", "req|total"),
    ("prefix_hits", "prefix( cache)? hits?", ""),
    ("prefix_queries", "prefix( cache)? quer(y|ies)", ""),
)
_FILLER = re.compile(r"\b(vllm|num|number|of|n|count|total|current|gpu|req(uest)?s?|seqs|avg|interval)\b")
_SHARE = re.compile(r"\b(pct|percent(age)?|perc|frac(tion)?|ratio)\b")
_PERCENT = re.compile(r"\b(pct|percent(age)?)\b")
_RATE = re.compile(r"\b(per (s|sec|second)|(?<=tok )s|(?<=toks )s|(?<=tokens )s|tps|throughput|tput|rate)\b")
_BARE = {metrics[0].name for metrics in VLLM.metrics.values()}


def words_of(heading: str) -> str:
    """`kvCacheUsage (%)` gives `kv cache usage pct`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading[:200]).replace("%", " pct").replace("/", " per ")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def time_rank(heading: str) -> int | None:
    """Returns a rank that is lower the more surely a heading names the time column, or None if it does not."""
    words = words_of(re.sub(r"[(\[].*", "", heading[:80])).replace("date per time", "datetime")
    rest = _without(_TIME_FILLER, words)
    if not rest and words not in ("sec", "secs", "seconds", "utc"):
        return None
    return next((rank for rank, pattern in enumerate(_TIMES) if re.fullmatch(pattern, rest)), None)


def names_pod(heading: str) -> bool:
    return bool(_POD.fullmatch(words_of(heading)))


def guess_metrics(headings: Iterable[str], given: Mapping[str, str]) -> dict[str, NamedMetric]:
    """Picks the best column for each signal that the table lacks.

    `given` maps the headings that name a metric to that metric.
    """
    words, known = {heading: words_of(heading) for heading in headings}, set(given.values())
    for dialect in DIALECTS[1:]:
        # Only the dialect's own names are safe. SGLang's generation_tokens_total, read as vLLM's, would look like a
        # stall.
        own = {heading: dialect.prefixes[0] + text.replace(" ", "_") for heading, text in words.items()}
        if not RUNNING.isdisjoint([*own.values(), *(name for name in known if name.startswith(dialect.prefixes))]):
            return {
                heading: NamedMetric(name, {})
                for heading, name in own.items()
                if name in OF_PODS or given.get(heading) in _BARE
            }
    best: dict[str, tuple[str, NamedMetric]] = {}
    for is_rate, *_, signal, heading in sorted(_candidates(words)):
        name = VLLM.prefixes[0] + VLLM.metrics[signal][0].name
        if heading not in given and names_of(signal).isdisjoint(known) and (name in PROGRESS or not is_rate):
            best.setdefault(name, (heading, NamedMetric(name, {}, is_rate, bool(_PERCENT.search(words[heading])))))
    # A table of requests has prompt_tokens too, and one of pods has Running.
    names = {*known, *best}
    return dict(best.values()) if len(names) > 1 and names & RUNNING else {}


def _candidates(words: dict[str, str]) -> Iterator[tuple[bool, int, bool, int, str, str]]:
    """Yields the possible meanings of each heading.

    The best sorts first: a total before a rate, then the plainest heading.
    """
    for heading, text in words.items():
        rest = _without(_FILLER, _without(_SHARE, _without(_RATE, text)))
        for rank, (signal, pattern, needed) in enumerate(_SIGNALS):
            has_its_unit = signal == "kv_usage" or not _SHARE.search(text)
            if has_its_unit and re.fullmatch(pattern, rest) and re.search(needed, text):
                yield bool(_RATE.search(text)), rank, "total" not in text, len(text), signal, heading


def _without(pattern: re.Pattern[str], words: str) -> str:
    return " ".join(pattern.sub(" ", words).split())
