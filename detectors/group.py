"""One group's detector: take a round, update the window, ask each rule, advance the incidents, learn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from detectors.admission import Admission, Dropped
from detectors.analysis.misses import tally_period
from detectors.analysis.service_learning import learn_service
from detectors.baselines.learning import learn
from detectors.baselines.named import Baselines
from detectors.incidents import inhibition
from detectors.incidents.announcing import Ending, Moment, for_programs, linked, revise_actions
from detectors.incidents.findings import Finding, Resolution, cause_key
from detectors.incidents.lifecycle import EXPIRY_MS, Track
from detectors.incidents.register import Incidents
from detectors.replicas import advise_replicas
from detectors.rule import Context, Rule
from detectors.samples import Round
from detectors.settings import Settings
from detectors.verdicts import GROUP, Bad, Verdicts
from detectors.window.group import Window

_STALE_ROUNDS = 3
_DEPARTURES: dict[str, Resolution] = {"removed": "removed", "identified": "recovered", "regrouped": "superseded"}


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

    @property
    def is_finished(self) -> bool:
        return not self.incidents.tracks and (not self.window.pods or self.silent_ms >= EXPIRY_MS)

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
        if self.admission.jumped:
            window.forget_recent_past()
        replaced = self._forget_replaced(round_)
        window.observe(self.admission.clock_ms, round_)
        outcome = Outcome()
        moment = self._moment(round_.time_ms, settings, outcome)
        outcome.attempt("departures", self._close_orphans, round_, replaced, settings, moment)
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
        if window.closes_period:
            outcome.attempt("learning", self._learn, settings)
        if self.incidents.tracks or outcome.findings:
            outcome.attempt("actions", self._add_actions, moment, outcome)
        outcome.attempt("linking", self._link, outcome)
        has_failed = bool(outcome.failures)
        outcome.attempt("replicas", advise_replicas, window, self.baselines, self.incidents, settings, has_failed)
        return outcome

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
        pausing = (track for track in tracks if track.diagnosis and not track.reach)
        pauses = [(track.subject.pod, track.began_at_ms) for track in pausing if rules[track.rule].pauses_learning]
        learn(self.baselines, settings.baselines, self.window, pauses)

    def _add_actions(self, moment: Moment, outcome: Outcome) -> None:
        revise_actions(self.incidents.tracks, moment)
        outcome.findings = for_programs(outcome.findings, self.incidents.tracks, moment)

    def _link(self, outcome: Outcome) -> None:
        outcome.findings = linked(outcome.findings, self.incidents.tracks)

    def _forget(self, name: str) -> None:
        del self.window.pods[name]
        self.baselines.pods.pop(name, None)

    def _forget_replaced(self, round_: Round) -> set[str]:
        """A new pod under an old name inherits nothing."""
        pods, replaced = self.window.pods, set()
        for sample in round_.pods:
            if sample.state and (pod := pods.get(sample.pod)) and pod.life and pod.life.state.uid != sample.state.uid:
                self._forget(sample.pod)
                replaced.add(sample.pod)
        return replaced

    def _close_orphans(self, round_: Round, replaced: set[str], settings: Settings, moment: Moment) -> None:
        """End the incidents whose pod, engine or rule is gone."""
        pods = self.window.pods
        departed = {
            departure.pod: _DEPARTURES[departure.reason]
            for departure in round_.departed
            if departure.pod in pods and pods[departure.pod].seen_at_ms != moment.clock_ms
        }
        for name in departed:
            self._forget(name)
        departed |= dict.fromkeys(replaced, _DEPARTURES["removed"])

        def resolution_of(track: Track) -> Resolution | None:
            pod, engine, *_ = track.subject
            rule = settings.all_rules.get(track.rule)
            if rule is None or not settings.of(rule, self.window.group.model).enabled:
                return "superseded"
            if pod is None:
                culprit = track.diagnosis.culprit if track.diagnosis else None
                if culprit and culprit.pod in departed:
                    return departed[culprit.pod]
                return None if pods else next(iter(departed.values()), None)
            if pod not in pods or pod in replaced:
                return departed.get(pod, "removed")
            return "restarted" if engine is not None and engine not in pods[pod].engines else None

        self.incidents.close(lambda track: Ending(found) if (found := resolution_of(track)) else None, moment)
