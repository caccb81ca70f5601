"""Which revision is new, which it is compared with, and how it fares."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from detectors.diagnosis.facts import Facts
from detectors.planning.regressions import MEASURES, MIN_PERIODS, Difference
from detectors.stats.learning import NEW_NORMAL_MS
from detectors.verdicts import SHARE_TO_STAY
from detectors.window.group import Window
from detectors.window.pod import PodHistory
from detectors.window.revisions import COLD_START_MS, Revision, Served
from detectors.window.setting_values import DERIVED, are_alike, shown

OF_REVISION = "of_revision"  # The variant of a finding that names the revision itself.
RolloutVerdict = Literal["too_early", "same", "better", "worse"]

_RECENT_PERIODS = 8  # A regression that sets in late, or ends, is diluted in the whole span.
_BESIDE_PERIODS = 4  # A baseline that has had no traffic for longer has been replaced.
# This share of the margin must remain after the error is taken off.
_SURE_SHARE = 0.25
_SPEEDS = ("token_gap_seconds", "first_token_seconds")


class Pair(NamedTuple):
    baseline: Revision
    candidate: Revision

    @property
    def is_beside(self) -> bool:
        own, other = self.candidate.served, self.baseline.served
        return bool(own and other) and other[-1].at_ms >= own[-_BESIDE_PERIODS:][0].at_ms


class RolloutResult(NamedTuple):
    verdict: RolloutVerdict
    # Where the verdict is `worse`: each way in which it is, the worst first.
    worse: tuple[Difference, ...] = ()
    # The end of the first period that this rests on.
    first_at_ms: int = 0
    # Every measure that could be compared.
    all: tuple[Difference, ...] = ()


def pair_in(window: Window) -> Pair | None:
    """Returns None without a rollout, or once the new revision has long served alone."""
    candidate = window.revisions.newest
    baseline = window.revisions.known.get(candidate.baseline or "") if candidate else None
    return Pair(baseline, candidate) if baseline and candidate and candidate.alone_ms < NEW_NORMAL_MS else None


def cohorts(facts: Facts) -> list[list[PodHistory]]:
    """Returns the answering pods that should be alike, the most first. If each has its own revision, that is all."""
    window, pods = facts.window, facts.window.answering
    if len({pod.revision for pod in pods}) <= 1:
        return [pods]
    counts = Counter(pod.revision for pod in pods)
    pair, has_majority = pair_in(window), max(counts.values()) > len(pods) / 2
    found = defaultdict(list)
    for pod in pods:
        is_apart = has_majority or (pair is not None and pod.revision == pair.candidate.name)
        found[(pod.revision or "") if is_apart else ""].append(pod)
    return [found[name] for name in sorted(found, key=lambda name: (-len(found[name]), name))]


def starting_pods(window: Window, periods: int) -> set[str]:
    """Returns the new revision's pods that have not had that many periods of traffic since their cold start."""
    pair, warm_ms = pair_in(window), COLD_START_MS + periods * window.period_ms
    pods = window.pods.values() if pair else ()
    return {pod.name for pod in pods if pair and pod.revision == pair.candidate.name and pod.served_ms < warm_ms}


def compare(pair: Pair, margin_share: float) -> RolloutResult:
    if pair.candidate.settled:
        settled = _compare(pair.candidate.settled, pair.baseline.served, margin_share)
        if settled.verdict in ("same", "better"):
            return settled
    return _compare(pair.candidate.served, _baseline_for(pair, pair.candidate.served), margin_share)


def has_ended(pair: Pair, cause: str, margin_share: float, announced_size: float) -> bool:
    """Whether that cause's measures are within their margins: in all, or of late and well below what was announced."""
    own = pair.candidate.served
    names = [name for name, measure in MEASURES.items() if measure.cause == cause]
    for span, error_share in ((own, 0.0), (own[-_RECENT_PERIODS:], 0.5)):
        found = list(_differences(span, _baseline_for(pair, span), names))
        if found and all(
            each.size < margin_share * each.margin
            and each.size + error_share * each.error_bound < max(announced_size, margin_share * each.margin)
            for each in found
        ):
            return True
    return False


def changes_between(old: Revision, new: Revision) -> list[str]:
    """Lists how two revisions differ in image and settings.

    A setting that only one of them states has come or gone with the release, and says nothing.
    """
    changes = [f"image ({old.image} to {new.image})"] if old.image and new.image and old.image != new.image else []
    for name in sorted(old.cache_config.keys() & new.cache_config.keys()):
        if not are_alike(before := old.cache_config[name], after := new.cache_config[name]):
            label = DERIVED[name][0] if name in DERIVED else name
            changes.append(f"{label} ({shown(name, before)} to {shown(name, after)})")
    return changes


def _baseline_for(pair: Pair, own: Sequence[Served]) -> Sequence[Served]:
    """Returns periods of the same time if there are enough, so that what befalls the whole group is on both sides."""
    other = pair.baseline.served
    if not pair.is_beside:
        return other
    return other[-max(MIN_PERIODS, sum(each.at_ms >= own[0].at_ms for each in other)) :]


def _differences(own: Sequence[Served], other: Sequence[Served], names: Sequence[str]) -> Iterator[Difference]:
    if min(len(own), len(other)) >= MIN_PERIODS:
        yield from filter(None, (MEASURES[name].compare(name, own, other) for name in names))


def _is_sure(found: Difference, margin_share: float) -> bool:
    margin = margin_share * found.margin
    is_beyond_noise = found.size - found.error_bound >= _SURE_SHARE * margin
    return found.size >= margin and is_beyond_noise and found.latest >= SHARE_TO_STAY * margin


def _compare(own: Sequence[Served], other: Sequence[Served], margin_share: float) -> RolloutResult:
    found = tuple(_differences(own, other, list(MEASURES)))
    worse = tuple(each for each in found if _is_sure(each, margin_share))
    if worse:
        return RolloutResult("worse", worse, own[0].at_ms, found)
    if len(own) > _RECENT_PERIODS:
        recent = own[-_RECENT_PERIODS:]
        beside = [each for each in other if each.at_ms >= recent[0].at_ms]
        lately = tuple(_differences(recent, beside if len(beside) >= MIN_PERIODS else other, list(MEASURES)))
        if worse := tuple(each for each in lately if _is_sure(each, margin_share)):
            return RolloutResult("worse", worse, recent[0].at_ms, lately)
    if not found or any(each.size >= max(margin_share * each.margin, each.error_bound / 2) for each in found):
        return RolloutResult("too_early", all=found)
    if any(_is_sure(each, margin_share) for each in _differences(other, own, list(MEASURES))):
        return RolloutResult("better", all=found)
    speed = next((each for each in found if each.measure in _SPEEDS), None)
    # With an error of more than twice the margin, finding no difference says nothing.
    is_known = speed is not None and speed.size + speed.error_bound <= 2 * speed.margin
    return RolloutResult("same" if is_known else "too_early", all=found)
