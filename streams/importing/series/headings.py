"""What the columns of a table mean, where a poller's author chose their headings."""

import re
from collections.abc import Iterable, Iterator, Mapping

from detectors.dialects import DIALECTS, VLLM
from streams.importing.series.selection import OF_PODS, PROGRESS, RUNNING, names_of
from streams.importing.series.store import Named

# The surest first. Each is matched against the heading's words, without those of `_TIME_FILLER`.
_TIMES = (
    "(epoch|unix)( ?(epoch|time|timestamp|ts))?|(time|timestamp|ts|t) (epoch|unix)",
    "time ?stamp|ts|date ?time|(sampled|scraped|collected|recorded) at",
    "time|clock|iso|date",
    "t|(elapsed|relative|rel|offset)( time| t)?|(time|t) (elapsed|relative|rel|offset)|",
)
_TIME_FILLER = re.compile(r"\b(s|secs?|seconds|[mun]s|millis|utc|local|wall|sample|scrape|poll|iso(?= .)|\d+)\b| iso\b")
_POD = re.compile(
    r"(pod|instance|endpoint|url|host|hostname|server|replica|worker|backend|target|port)( id| name| url)?"
)

# By signal, the surest first. Each is matched against the heading's words, without those of `_FILLER`.
_SIGNALS = (
    ("running", "running|run"),
    ("running", "processing|active|in ?flight|(running )?batch( size)?"),
    ("waiting", "waiting|wait|queued"),
    ("waiting", "(waiting )?queue( depth| size| len| length)?|pending"),
    ("kv_usage", "(kv|cache|kv ?cache)( usage| use| used| util| utili[sz]ation)?"),
    ("prompt_tokens", "(prompt|input|prefill)( tokens?| toks?)?"),
    ("generation_tokens", "(generation|generated|gen|output|completion|decode)( tokens?| toks?)?|tokens generated"),
    ("generation_tokens", "(tokens?|toks?|)(?= ?per second)"),
    ("preemptions", "preemptions?|preempted|preempts?"),
    ("finished", "success(es|ful)?|finished|completed"),
    ("prefix_hits", "prefix( cache)? hits?"),
    ("prefix_queries", "prefix( cache)? quer(y|ies)"),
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
    """Lower for a heading that is more surely that of the rows' times, and None for any other."""
    words = words_of(re.sub(r"[(\[].*", "", heading[:80])).replace("date per time", "datetime")
    rest = _without(_TIME_FILLER, words)
    if not rest and words not in ("sec", "secs", "seconds", "utc"):
        return None
    return next((rank for rank, pattern in enumerate(_TIMES) if re.fullmatch(pattern, rest)), None)


def names_pod(heading: str) -> bool:
    return bool(_POD.fullmatch(words_of(heading)))


def guess_metrics(headings: Iterable[str], given: Mapping[str, str]) -> dict[str, Named]:
    """The best column for each signal that the table lacks. `given` has the metrics of the headings that name one."""
    words, known = {heading: words_of(heading) for heading in headings}, set(given.values())
    for dialect in DIALECTS[1:]:
        # Only its own names are safe: SGLang's generation_tokens_total, unlike vLLM's, would look like a stall.
        own = {heading: dialect.prefixes[0] + text.replace(" ", "_") for heading, text in words.items()}
        if not RUNNING.isdisjoint([*own.values(), *(name for name in known if name.startswith(dialect.prefixes))]):
            return {
                heading: Named(name, {})
                for heading, name in own.items()
                if name in OF_PODS or given.get(heading) in _BARE
            }
    best: dict[str, tuple[str, Named]] = {}
    for is_rate, _, signal, heading in sorted(_candidates(words), key=lambda each: each[:2]):
        name = VLLM.prefixes[0] + VLLM.metrics[signal][0].name
        if heading not in given and names_of(signal).isdisjoint(known) and (name in PROGRESS or not is_rate):
            best.setdefault(name, (heading, Named(name, {}, is_rate, bool(_PERCENT.search(words[heading])))))
    # A table of requests has prompt_tokens too, and one of pods has Running.
    names = {*known, *best}
    return dict(best.values()) if len(names) > 1 and names & RUNNING else {}


def _candidates(words: dict[str, str]) -> Iterator[tuple[bool, int, str, str]]:
    for heading, text in words.items():
        is_rate, is_share = bool(_RATE.search(text)), bool(_SHARE.search(text))
        rest = _without(_FILLER, _without(_SHARE, _without(_RATE, text)))
        for rank, (signal, pattern) in enumerate(_SIGNALS):
            is_match = re.fullmatch(f"(?:{pattern})(?: per second)?", rest + " per second" * is_rate)
            # Without "requests", Pending is as likely a pod's phase, and "requests per second" counts no tokens.
            is_other = (rest == "pending" and "req" not in text) or (not rest and not re.search("tps|put", text))
            if is_match and not is_other and (signal == "kv_usage" or not is_share) and not (is_rate and "req" in text):
                yield is_rate, rank, signal, heading


def _without(pattern: re.Pattern[str], words: str) -> str:
    return " ".join(pattern.sub(" ", words).split())
