"""One group's detector: take a round, update the window, ask each rule, advance the incidents, learn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from detectors.admission import Admission, Dropped
from detectors.analysis.misses import tally_period
from detectors.analysis.service_learning import learn_service
from detectors.baselines.learning import learn
from detectors.baselines.named import Baselines
from detectors.departures import close_orphans, forget_departed, forget_replaced, leaves_page_without_pods
from detectors.errors import Errors
from detectors.incidents import inhibition
from detectors.incidents.announcing import Ending, Moment, for_programs, linked, revise_actions
from detectors.incidents.findings import Finding, Resolution, cause_key
from detectors.incidents.lifecycle import EXPIRY_MS
from detectors.incidents.register import Incidents
from detectors.replicas import advise_replicas
from detectors.rule import Context, Rule
from detectors.samples import Round
from detectors.settings import Settings
from detectors.verdicts import GROUP, Bad, Verdicts
from detectors.window.group import Window

_STALE_ROUNDS = 3
_ERROR_PERIODS = 2  # Some steps run only once a period, so an error must count for longer than that.


@dataclass(slots=True)
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    dropped: Dropped | None = None
    # The rules and other steps that raised.
    failures: list[tuple[str, Exception]] = field(default_factory=list)

    def attempt(self, name: str, step: Callable[..., None], *arguments: Any) -> None:
        """An error stops no other step, and loses no finding that the state already counts as sent."""
        try:
            step(*arguments)
        except Exception as error:
            self.failures.append((name, error))


@dataclass(slots=True)
class GroupDetector:
    """All of a group's state is in these fields. `streams.state` stores it."""

    window: Window
    admission: Admission = field(default_factory=Admission)
    baselines: Baselines = field(default_factory=Baselines)
    incidents: Incidents = field(default_factory=Incidents)
    # The time without a round, as ticks have measured it.
    silent_ms: int = 0
    # For the status: by rule, something that it last saw and that another's incident explained.
    held_back: dict[str, str] = field(default_factory=dict)
    errors: Errors = field(default_factory=Errors)

    @property
    def is_finished(self) -> bool:
        is_wanted = bool(self.window.pods) or self.window.use.should_have_pods
        return not self.incidents.tracks and (not is_wanted or self.silent_ms >= EXPIRY_MS)

    @property
    def is_stale(self) -> bool:
        return self.silent_ms > _STALE_ROUNDS * self.window.interval_ms

    def on_round(self, round_: Round, settings: Settings) -> Outcome:
        window = self.window
        if dropped := self.admission.admit(round_, self.silent_ms):
            if dropped == "standby":
                window.split.note_standby(window.now_ms, window.interval_ms, round_, window.pods)
            return Outcome(dropped=dropped)
        elapsed_ms = min(self.admission.clock_ms - window.now_ms, round_.interval_ms)
        self.silent_ms = 0
        outcome = Outcome()
        moment = self._moment(round_.time_ms, settings, outcome)
        departed: dict[str, Resolution] = {}
        outcome.attempt("window", self._observe, round_, departed)
        if outcome.failures:
            self._report_blindness(round_, settings, moment, outcome)
        else:
            self._judge(departed, settings, moment, elapsed_ms, outcome)
        self._note_errors(outcome)
        return outcome

    def _observe(self, round_: Round, departed: dict[str, Resolution]) -> None:
        if self.admission.jumped:
            self.window.forget_recent_past()
        departed |= forget_replaced(self.window, self.baselines, round_)
        self.window.observe(self.admission.clock_ms, round_)
        departed |= forget_departed(self.window, self.baselines, round_)

    def _report_blindness(self, round_: Round, settings: Settings, moment: Moment, outcome: Outcome) -> None:
        """The window may be half updated, so no rule is asked, and only the error is reported."""
        self.window.now_ms, self.window.interval_ms = moment.clock_ms, round_.interval_ms
        self._note_errors(outcome)
        for rule in settings.all_rules.values():
            if rule.assess_errors and (own := settings.of(rule, self.window.group.model)).enabled:
                verdicts = inhibition.capped({GROUP: rule.assess_errors(self.window, self.errors)}, own.max_severity)
                outcome.attempt(rule.name, self.incidents.apply, rule, verdicts, moment, round_.interval_ms)

    def _judge(
        self, departed: dict[str, Resolution], settings: Settings, moment: Moment, elapsed_ms: int, outcome: Outcome
    ) -> None:
        window = self.window
        # A page must not end before the outage that carries it on has been announced.
        hands_over = bool(departed) and leaves_page_without_pods(window, self.incidents, departed)
        window.use.was_critical |= hands_over
        if not hands_over:
            outcome.attempt("departures", close_orphans, self.incidents, departed, settings, moment)
        if window.closes_period:
            outcome.attempt(
                "capacity", learn_service, self.baselines.service, window, settings.cap_of(window.group.model)
            )
            outcome.attempt("objectives", tally_period, window, settings.objectives_of(window.group.model))
        for rule in settings.all_rules.values():
            if not rule.is_periodic:
                outcome.attempt(rule.name, self._run, rule, settings, moment, elapsed_ms, outcome)
            elif window.closes_period:
                outcome.attempt(rule.name, self._run, rule, settings, moment, window.period_ms, outcome)
        if hands_over:
            outcome.attempt("departures", close_orphans, self.incidents, departed, settings, moment)
        if window.closes_period:
            outcome.attempt("learning", self._learn, settings)
        if self.incidents.tracks or outcome.findings:
            outcome.attempt("actions", self._add_actions, moment, outcome)
        outcome.attempt("linking", self._link, outcome)
        has_failed = bool(outcome.failures or self.errors.recent)
        outcome.attempt("replicas", advise_replicas, window, self.baselines, self.incidents, settings, has_failed)

    def _note_errors(self, outcome: Outcome) -> None:
        for step, error in outcome.failures:
            self.errors.note(step, error, self.window.now_ms)
        if self.errors.recent:
            self.errors.forget_before(self.window.now_ms - _ERROR_PERIODS * self.window.period_ms)

    def on_tick(self, time_ms: int, elapsed_ms: int, settings: Settings, outcome: Outcome) -> None:
        """Let wall-clock time pass, which matters only when rounds have stopped."""
        self.silent_ms += elapsed_ms
        if self.silent_ms >= EXPIRY_MS:
            self.close_all("expired", time_ms, settings, outcome)
            return
        for rule in settings.all_rules.values():
            if rule.assess_silence and (own := settings.of(rule, self.window.group.model)).enabled:
                if (silence := rule.assess_silence(self.window, own, self.silent_ms)) is None:
                    continue
                silence = replace(silence, common_cause=cause_key("scraper_silent", *self.admission.last_scraper))
                verdicts = inhibition.capped({GROUP: silence}, own.max_severity)
                self.incidents.apply(rule, verdicts, self._moment(time_ms, settings, outcome), 0)

    def on_restart(self) -> None:
        """Of a process that is its own scraper."""
        self.admission.release()
        for pod in self.window.pods.values():
            pod.watched, pod.watched_counts = (
                {},
                {},
            )  # A threshold may now read another series, and a rate across both would be false.

    def close_all(self, resolution: Resolution, time_ms: int, settings: Settings, outcome: Outcome) -> None:
        self.incidents.close(lambda _: Ending(resolution), self._moment(time_ms, settings, outcome))

    def _moment(self, time_ms: int, settings: Settings, outcome: Outcome) -> Moment:
        clock_ms = self.admission.clock_ms + self.silent_ms
        return Moment(self.window, settings.all_rules, time_ms, clock_ms, self.admission.clock_steps, outcome.findings)

    def _run(self, rule: Rule[Any], settings: Settings, moment: Moment, elapsed_ms: int, outcome: Outcome) -> None:
        window, own, tracks = self.window, settings.of(rule, self.window.group.model), self.incidents.tracks
        self.held_back.pop(rule.name, None)
        if not (own.enabled or rule.sidelines):
            return
        open_now = self.incidents.open_for(rule.name) if tracks else {}
        left_out = inhibition.left_out(rule, tracks, moment.rules) if tracks else ()
        ended = self.incidents.history.just_ended(window.now_ms) if rule.is_periodic else []
        explanations = inhibition.explanations(rule, tracks, ended, moment.rules) if tracks or ended else {}
        verdicts: Verdicts = {}
        try:
            verdicts = rule.assess(window, own, Context(rule.name, open_now, self.baselines, left_out, explanations))
        except Exception as error:  # Its subjects are unknown, and in time expire.
            outcome.failures.append((rule.name, error))
        if rule.assess_errors:
            self._note_errors(outcome)
            if self.errors.recent:
                verdicts[GROUP] = rule.assess_errors(window, self.errors)
        bad = [subject for subject, verdict in verdicts.items() if isinstance(verdict, Bad)]
        if not (bad or tracks):
            return
        if rule.sidelines:
            for subject in (*bad, *(each for each in open_now if each not in verdicts)):
                window.sideline(subject)
        # A pod that is shutting down may freeze or empty, and is about to be gone.
        for subject in bad:
            if subject not in open_now and subject.pod in window.pods and window.pods[subject.pod].terminating:
                del verdicts[subject]
        if own.enabled:
            left = inhibition.inhibited(rule, verdicts, tracks, moment.rules)
            held = (said for each in bad if isinstance(said := verdicts.get(each), Bad) and left.get(each) is not said)
            if summary := min((said.summary for said in held), default=None):
                self.held_back[rule.name] = summary
            self.incidents.apply(rule, inhibition.capped(left, own.max_severity), moment, elapsed_ms)

    def _learn(self, settings: Settings) -> None:
        tracks, rules = self.incidents.tracks, settings.all_rules
        self.window.forget_absent_pods(keep={track.subject.pod for track in tracks})
        # A merged incident pauses the pods of its parts, not its whole group.
        pauses = [
            # Harm never becomes the new normal, so the pause for a critical incident is always new.
            (track.subject.pod, self.window.now_ms if track.diagnosis.severity == "critical" else track.began_at_ms)
            for track in tracks
            if track.diagnosis and not track.reach and rules[track.rule].pauses_learning
        ]
        learn(self.baselines, settings.baselines, self.window, pauses)

    def _add_actions(self, moment: Moment, outcome: Outcome) -> None:
        revise_actions(self.incidents.tracks, moment)
        outcome.findings = for_programs(outcome.findings, self.incidents.tracks, moment)

    def _link(self, outcome: Outcome) -> None:
        outcome.findings = linked(outcome.findings, self.incidents.tracks)
