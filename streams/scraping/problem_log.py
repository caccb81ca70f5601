"""Logs why a target cannot be scraped, immediately and only once."""

import logging
from collections.abc import Iterable

from detectors.samples import DISCOVERY_PROBLEMS, Problem
from streams.scraping.grouping import GroupLabels, PodId, Scrape

log = logging.getLogger(__name__)

_MAX_LINES_PER_ROUND = 10


class ProblemLog:
    def __init__(self, labels: GroupLabels) -> None:
        self._labels = labels
        self._failing: dict[PodId, str] = {}

    def note(self, scrapes: Iterable[Scrape]) -> None:
        problems = {
            self._labels.pod_id(scrape.pod, scrape.labels): scrape.result
            for scrape in scrapes
            if isinstance(scrape.result, Problem) and not scrape.listing.terminating
        }
        new = [pod for pod, problem in problems.items() if self._failing.get(pod) != problem.kind]
        for pod in new[:_MAX_LINES_PER_ROUND]:
            state = "has found nothing" if problems[pod].kind in DISCOVERY_PROBLEMS else "cannot be monitored"
            log.warning("%s %s: %s", pod, state, problems[pod].detail)
        if len(new) > _MAX_LINES_PER_ROUND:
            log.warning("%d more targets cannot be monitored", len(new) - _MAX_LINES_PER_ROUND)
        self._failing = {pod: problem.kind for pod, problem in problems.items()}
