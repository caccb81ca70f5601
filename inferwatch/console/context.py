"""The state and the operations that the pages and the API share."""

import logging
import time
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from aiohttp import web

from inferwatch.console.access import Access, Caller
from inferwatch.console.chart_cache import ChartCache
from inferwatch.console.incidents import TrackedIncident, tracked_incident_of
from inferwatch.console.job_queue import JobQueue
from inferwatch.console.store import ConsoleStore, WatchedGroup
from streams.errors import InputError
from streams.notify.interventions import Intervention, intervention_of
from streams.notify.silence import Match, Silence, SilenceRequest, WrongRequest, check_rule
from streams.notify.silence_preview import Preview, as_of_start
from streams.notify.silence_store import Silences

log = logging.getLogger(__name__)

T = TypeVar("T")

# Within this time, the same request from the same person is a second tap on the button.
_REPEAT_SECONDS = 60

CALLER = web.RequestKey("caller", Caller)


@dataclass
class Context:
    store: ConsoleStore
    access: Access
    chart_cache: ChartCache
    downloads: JobQueue = field(default_factory=lambda: JobQueue(most_jobs=2))
    searches: JobQueue = field(default_factory=lambda: JobQueue(most_jobs=2))
    writes: JobQueue = field(default_factory=lambda: JobQueue(most_jobs=32))

    def group(self, request: web.Request) -> WatchedGroup:
        if (found := self.store.groups.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="No group with this id is being watched. It may have been removed.")
        return found

    async def incident(self, request: web.Request) -> TrackedIncident:
        store, incident_id = self.store, request.match_info["id"]
        incident = store.incidents.get(incident_id)
        if incident is None and (
            incident := tracked_incident_of(
                await self.searches.run(incident_id, lambda: store.archive.notices(incident_id))
            )
        ):
            store.incidents.put(incident)
        if incident is None:
            raise web.HTTPNotFound(text="No incident with this id is known. It may be older than those that are kept.")
        return incident

    def preview(self, asked: SilenceRequest) -> Preview:
        self._silences()
        self._check_rule(asked.match)
        return as_of_start(self.store.preview(asked.match), asked)

    async def add_silence(self, asked: SilenceRequest, request: web.Request, is_form: bool = False) -> Silence:
        """Adds a silence.

        A repeated acknowledgement or form returns the first silence, but a program's repeat adds one.
        """
        silences = self._silences()
        self._check_rule(asked.match)
        asked.author = request[CALLER].name or asked.author

        def add() -> Silence:
            if (is_form or asked.kind == "acknowledgement") and (earlier := self._repeated(asked)):
                return earlier
            made = silences.add(asked)
            start = f" from {made.starts_at.isoformat()}" if made.scheduled_at else ""
            log.info(
                "added the %s %s on %s for %g s%s: %s",
                made.kind,
                made.id,
                made.match,
                asked.for_seconds,
                start,
                made.reason,
            )
            return made

        return await self.writes.run(object(), add)

    async def mark_wrong(self, asked: WrongRequest, request: web.Request) -> Intervention:
        """Marks an incident as wrong. If the same person repeats this, their earlier mark is returned."""
        silences, incident, author = (
            self._silences(),
            await self.incident(request),
            request[CALLER].name or asked.author,
        )

        def mark() -> Intervention:
            for each in self.store.interventions_of(incident):
                if (each.kind, each.author, each.reason) == ("wrong", author, asked.reason):
                    return each
            made = silences.mark_wrong(incident.id, asked.reason, author)
            log.info("marked the incident %s as wrong: %s", incident.id, made.reason)
            return intervention_of(made)

        return await self.writes.run(object(), mark)

    async def end_silence(self, request: web.Request) -> Silence:
        silences = self._silences()
        if (found := silences.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text="There is no silence with this id.")
        ended = await self.writes.run(found.id, lambda: silences.end(found, request[CALLER].name or None))
        log.info("ended the %s %s on %s", ended.kind, ended.id, ended.match)
        return ended

    def _repeated(self, asked: SilenceRequest) -> Silence | None:
        now_seconds = time.time()
        since_seconds = now_seconds - _REPEAT_SECONDS
        if asked.kind == "acknowledgement":  # An incident that has turned worse needs a new one.
            incidents = (each for each in self.store.open_incidents() if asked.match.fits(each.data))
            since_seconds = max([since_seconds, *(each.worsened_at_seconds for each in incidents)])
        recent = (
            each
            for each in self._silences().unended(now_seconds)
            if (each.scheduled_at or each.starts_at).timestamp() >= since_seconds
        )
        return next(filter(asked.is_granted_by, recent), None)

    def _check_rule(self, match: Match) -> None:
        """Refuses an unknown rule. The workers' rules count too, because the console's config may lack them."""
        of_workers = (rule for each in self.store.groups.values() for rule in each.status.rules)
        check_rule(match, {*self.store.config.rules.all_rules, *of_workers})

    def _silences(self) -> Silences:
        if self.store.silences is None:
            raise web.HTTPConflict(text="A recording notifies nobody, so there is nothing to silence or mark.")
        return self.store.silences


CONTEXT = web.AppKey("context", Context)


def decoded(body: bytes | str, kind: type[T]) -> T:
    """Decodes a JSON body, or raises InputError."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InputError(str(error)) from None


def converted(fields: object, kind: type[T]) -> T:
    """Converts the text fields of a query or a form, or raises InputError."""
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
