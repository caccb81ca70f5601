"""Runs the probes beside the scrapes, which never wait for them."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping, Sequence
from typing import get_args

from detectors import phrases
from detectors.samples import Probe, ProbeOutcome, Round
from detectors.settings import Settings
from streams.scraping.grouping import PodId
from streams.scraping.probe_request import send_probe
from streams.scraping.probe_schedule import ProbeOrder, ProbeSchedule
from streams.scraping.targets import ProbeSettings, Target
from streams.telemetry import Telemetry

log = logging.getLogger(__name__)


class Prober:
    def __init__(self, settings: ProbeSettings, rules: Settings, telemetry: Telemetry) -> None:
        self.rules = rules
        self._settings, self._telemetry = settings, telemetry
        self._schedule = ProbeSchedule()
        self._tasks: set[asyncio.Task[None]] = set()
        for outcome in set(get_args(ProbeOutcome)) - {"pending"}:
            telemetry.probes.labels(outcome)

    def probes_of(self, pod: PodId) -> Sequence[Probe]:
        return self._schedule.probes_of(pod)

    def follow(self, rounds: Sequence[Round], targets: Mapping[PodId, Target]) -> None:
        """Plans and sends probes in the background, after the rounds have been passed on. Returns immediately."""
        self._start(self._plan(rounds, targets))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("probing failed; scraping continues", exc_info=error)

    async def _plan(self, rounds: Sequence[Round], targets: Mapping[PodId, Target]) -> None:
        orders, put_off = self._schedule.plan(rounds, targets, self.rules)
        self._telemetry.probes_put_off.inc(put_off)
        for order in orders:
            self._start(self._send(order))

    async def _send(self, order: ProbeOrder) -> None:
        probe = await send_probe(order.probe, order.target, order.routes, self._settings, order.timeout_seconds)
        self._telemetry.probes.labels(probe.outcome).inc()
        if not self._schedule.note_result(order.pod, probe):
            return
        who = f"engine {probe.engine} of {order.pod}"
        if probe.outcome == "answered":
            log.info("%s answered a probe in %s", who, phrases.latency(probe.seconds or 0))
        elif probe.outcome == "unanswered":
            log.warning("%s did not answer a probe within %s", who, phrases.duration(order.timeout_seconds))
        else:
            log.warning("a probe of %s was inconclusive: %s", who, probe.detail)
