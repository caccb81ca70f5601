"""The report's headline, and the sentences that qualify it."""

from typing import NamedTuple

from detectors.phrases import counted, listed
from detectors.samples import INFRASTRUCTURE
from detectors.verdicts import SEVERITIES
from inferwatch.incident import counted_faults
from inferwatch.replaying.judged_rules import JudgedRules
from inferwatch.report.coverage import Coverage
from inferwatch.report.incidents import IncidentIndex
from inferwatch.report.wording import span

_TOO_SHORT_MS = 60_000
_BASELINE_MS = 900_000
_ENOUGH_SHARE = 0.95
_WORDS = {"critical": ("critical",) * 2, "warning": ("a warning", "warnings"), "info": ("for information",) * 2}


class Verdict(NamedTuple):
    # The tone is a severity, "clear" or "unknown".
    tone: str
    headline: str
    sentences: list[str]


def verdict_of(index: IncidentIndex, coverage: Coverage, judged: JudgedRules | None = None) -> Verdict:
    verdict = _of_incidents(index, coverage)
    if not (judged and judged.blind_spots):
        return verdict
    sentences = [
        *verdict.sentences,
        f"{judged.share} could be evaluated on this data. These could not: {listed(judged.blind_spots)}.",
    ]
    if judged.failures:
        sentences.append(f"This report is incomplete, because {next(iter(judged.failures.values()))}.")
        return Verdict(
            "unknown" if verdict.tone == "clear" else verdict.tone, f"Incomplete: {verdict.headline}", sentences
        )
    if verdict.tone == "clear":
        return Verdict("unknown", "No incidents found, but the data is limited", sentences)
    return verdict._replace(sentences=sentences)


def _of_incidents(index: IncidentIndex, coverage: Coverage) -> Verdict:
    severities = index.fault_counts()
    if not severities:
        return _without_incidents(coverage)
    total, still_open = severities.total(), len({each.fault_id for each in index.open.values()})
    present = [severity for severity in reversed(SEVERITIES) if severities[severity]]
    if total == 1:
        state = "still open at the end" if still_open else "now closed"
        headline = f"{counted_faults(1, index.total, 'critical' * severities['critical'])}, {state}"
        sentences = []
    else:
        state = f"{still_open:,} still open at the end" if still_open else "none still open"
        headline = f"{counted_faults(total, index.total)}, {state}"
        sentences = [f"{listed([_counted(severities[each], each) for each in present])}."]
    if not coverage.usable_scrapes:
        sentences.append("No model server gave usable metrics, so nothing is known of the engines.")
    return Verdict(present[0], headline, sentences + (_blind_spots(coverage) if coverage.usable_scrapes else []))


def _counted(count: int, severity: str) -> str:
    one, many = _WORDS[severity]
    return f"1 was {one}" if count == 1 else f"{count:,} were {many}"


def _without_incidents(coverage: Coverage) -> Verdict:
    if not coverage.usable_scrapes:
        reason = "The replayed range holds no scrape of a model server."
        if coverage.scrapes:
            reason = f"None of the {coverage.scrapes:,} scrapes of model servers gave engine metrics."
        return Verdict("unknown", "Cannot tell: there was no usable data", [reason])
    groups = [group for key, group in coverage.groups.items() if key.role != INFRASTRUCTURE and group.usable_scrapes]
    usable_ms = max((group.usable_ms for group in groups), default=0)
    if usable_ms < _TOO_SHORT_MS:
        reason = f"There is only {span(usable_ms)} of usable data, and most rules need a minute or more."
        return Verdict("unknown", "Cannot tell: there was too little data", [reason])
    pods = ("over " if coverage.has_more_groups else "") + counted(sum(group.most_pods for group in groups), "pod")
    sentences = [f"No rule fired in {span(usable_ms)} of data from {pods}."]
    if usable_ms < _BASELINE_MS:
        sentences.append("Rules that learn a baseline may need more data than that, or a warm-up before it.")
    if blind_spots := _blind_spots(coverage):
        return Verdict("unknown", "No incidents found, but some data is missing", sentences + blind_spots)
    return Verdict("clear", "No incidents found", sentences)


def _blind_spots(coverage: Coverage) -> list[str]:
    sentences = []
    if coverage.usable_scrapes < _ENOUGH_SHARE * coverage.scrapes:
        failed = coverage.scrapes - coverage.usable_scrapes
        sentences.append(f"{failed:,} of {coverage.scrapes:,} scrapes gave no usable metrics.")
    # Pods that have not yet named their model pass through a group without one.
    blind = [
        str(key)
        for key, group in coverage.groups.items()
        if group.scrapes and not group.usable_scrapes and (key.model or not group.has_departed)
    ]
    if blind:
        sentences.append(f"Nothing is known of {listed(blind)}.")
    unseen = {
        str(key): unseen_ms
        for key, group in coverage.groups.items()
        if group.usable_scrapes and (unseen_ms := coverage.unseen_ms(group)) > (1 - _ENOUGH_SHARE) * group.usable_ms
    }
    if unseen:
        length = ("up to " if len(unseen) > 1 else "") + span(max(unseen.values()))
        sentences.append(f"There are no scrapes of {listed(list(unseen))} for {length} of the range.")
    return sentences
