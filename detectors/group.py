"""One group's detector. A round flows one way: into the window, through the facts and the rules, to the incidents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from detectors.admission import Admission, Dropped
from detectors.asking import context_for, verdicts_from
from detectors.departures import close_orphans, forget_departed, forget_replaced
from detectors.diagnosis.facts import Facts
from detectors.errors import Errors, are_of_detectors, step_of_detector
from detectors.incidents import inhibition
from detectors.incidents.announcing import Ending, Instant, for_programs, revise_actions
from detectors.incidents.faults import linked
from detectors.incidents.findings import Finding, Resolution, cause_key
from detectors.incidents.register import Incidents
from detectors.planning.hourly import count_round
from detectors.planning.misses import tally_period
from detectors.planning.service_learning import learn_service
from detectors.replicas import advise_replicas
from detectors.rule import Rule
from detectors.rules.detector import Detector
from detectors.samples import Round
from detectors.scales import DAY_MS, HARMLESS_LOST_SCRAPES
from detectors.settings import Settings
from detectors.stats.baselines import Baselines
from detectors.stats.learning import Pause, learn
from detectors.verdicts import GROUP, Diagnosis, Verdicts
from detectors.window.group import Window
from detectors.window.hours import Hour
from detectors.window.periods import SHORT_PERIODS
from detectors.window.use import INVISIBLE_MS


@dataclass(slots=True)
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    dropped: Dropped | None = None
    # The rules and other steps that raised.
    failures: list[tuple[str, Exception]] = field(default_factory=list)
    # The hours that have just finished, including those of a group that is gone.
    hours: list[Hour] = field(default_factory=list)

    def attempt(self, name: str, step: Callable[..., object], *arguments: Any) -> None:
        """Runs a step and records its error.

        An error stops no other step, and loses no finding that the state already counts as sent.
        """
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
    # For each rule, the last summary that another rule's incident explained. The status shows it.
    held_back: dict[str, str] = field(default_factory=dict)
    errors: Errors = field(default_factory=Errors)
    # Not stored.
    facts: Facts = field(default=cast(Facts, None), init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.facts = Facts(self.window, self.baselines)

    @property
    def is_finished(self) -> bool:
        window, use = self.window, self.window.use
        # The pods of a model that was in a lull may yet be replaced by pods that fail.
        is_wanted = (
            window.pods or use.should_have_pods or (use.is_in_use and window.now_ms - use.listed_at_ms < INVISIBLE_MS)
        )
        return not self.incidents.tracks and (not is_wanted or self.silent_ms >= DAY_MS)

    @property
    def is_stale(self) -> bool:
        return self.silent_ms > (HARMLESS_LOST_SCRAPES + 1) * self.window.interval_ms

    def on_round(self, round_: Round, settings: Settings) -> Outcome:
        window = self.window
        if dropped := self.admission.admit(round_, self.silent_ms):
            if dropped == "standby":
                window.split.note_standby(window.now_ms, window.interval_ms, round_, window.pods)
            return Outcome(dropped=dropped)
        elapsed_ms = min(self.admission.clock_ms - window.now_ms, round_.interval_ms)
        self.silent_ms, outcome = 0, Outcome()
        instant = self._instant(round_.time_ms, settings, outcome)
        departed: dict[str, Resolution] = {}
        outcome.attempt("window", self._observe, round_, departed)
        if outcome.failures:
            self._report_blindness(round_, settings, instant, outcome)
        else:
            self._judge(departed, settings, instant, elapsed_ms, outcome)
        self._note_errors(outcome)
        window.samples = ()
        return outcome

    def on_tick(self, time_ms: int, elapsed_ms: int, settings: Settings, outcome: Outcome) -> None:
        """Lets wall-clock time pass, which matters only when rounds have stopped."""
        self.silent_ms += elapsed_ms
        if self.silent_ms >= DAY_MS:
            self.close_all("expired", time_ms, settings, outcome)
            return
        for rule in settings.all_rules.values():
            if rule.assess_silence and (own := settings.of(rule, self.window.group.model)).enabled:
                if (silence := rule.assess_silence(self.window, own, self.silent_ms)) is None:
                    continue
                silence = replace(silence, common_cause=cause_key("scraper_silent", *self.admission.last_scraper))
                verdicts = inhibition.capped({GROUP: silence}, own.max_severity)
                self.incidents.apply(rule, verdicts, self._instant(time_ms, settings, outcome), 0)

    def on_restart(self) -> None:
        """Resets a process that is its own scraper. Thresholds lose their readings, since their series may differ."""
        self.admission.release()
        for pod in self.window.pods.values():
            pod.watched, pod.watched_counts = {}, {}

    def close_all(self, resolution: Resolution, time_ms: int, settings: Settings, outcome: Outcome) -> None:
        self.incidents.close(lambda _: Ending(resolution), self._instant(time_ms, settings, outcome))

    def _instant(self, time_ms: int, settings: Settings, outcome: Outcome) -> Instant:
        clock_ms = self.admission.clock_ms + self.silent_ms
        return Instant(self.window, settings.all_rules, time_ms, clock_ms, self.admission.clock_steps, outcome.findings)

    def _observe(self, round_: Round, departed: dict[str, Resolution]) -> None:
        if self.admission.jumped:
            self.window.forget_recent_past()
            self.facts.forget()
        departed |= forget_replaced(self.window, self.baselines, round_)
        self.window.observe(self.admission.clock_ms, round_)
        departed |= forget_departed(self.window, self.baselines, round_)
        self.facts.begin_round()

    def _report_blindness(self, round_: Round, settings: Settings, instant: Instant, outcome: Outcome) -> None:
        """Reports an error in the window. No rule is asked, because the window may be half updated."""
        self.window.now_ms, self.window.interval_ms = instant.clock_ms, round_.interval_ms
        self.window.list_pods()
        self.facts.forget()
        self._note_errors(outcome)
        for rule in settings.all_rules.values():
            if rule.assess_errors and (own := settings.of(rule, self.window.group.model)).enabled:
                verdicts = inhibition.capped({GROUP: rule.assess_errors(self.window, self.errors)}, own.max_severity)
                outcome.attempt(rule.name, self.incidents.apply, rule, verdicts, instant, round_.interval_ms)

    def _judge(
        self, departed: dict[str, Resolution], settings: Settings, instant: Instant, elapsed_ms: int, outcome: Outcome
    ) -> None:
        window, facts, incidents = self.window, self.facts, self.incidents
        if incidents.tracks:
            outcome.attempt("departures", close_orphans, incidents, departed, settings, instant)
        if window.closes_period:
            outcome.attempt("capacity", learn_service, facts, settings.cap_of(window.group.model))
            outcome.attempt("objectives", tally_period, facts, settings.objectives_of(window.group.model))
            self._check_instances(settings, outcome)
        before_learning, after_learning = settings.stages[window.closes_period]
        self._ask(before_learning, settings, instant, elapsed_ms, outcome)
        if window.closes_period:
            outcome.attempt("learning", self._learn, settings)
            self._ask(after_learning, settings, instant, elapsed_ms, outcome)
        if incidents.tracks or outcome.findings:
            outcome.attempt("actions", self._add_actions, instant, outcome)
            outcome.attempt("linking", self._link, settings, outcome)
        has_failed = bool(outcome.failures or self.errors.recent) and not are_of_detectors(
            [*dict(outcome.failures), *self.errors.recent]
        )
        outcome.attempt("replicas", advise_replicas, facts, incidents, settings, has_failed)
        outcome.attempt("hours", count_round, facts, incidents.bottleneck_of, outcome.hours)

    def _ask(
        self, rules: Sequence[Rule[Any]], settings: Settings, instant: Instant, elapsed_ms: int, outcome: Outcome
    ) -> None:
        under_way = {track.rule for track in self.incidents.tracks} | self.held_back.keys()
        for rule in rules:
            try:
                has_errors = rule.assess_errors and (outcome.failures or self.errors.recent)
                if rule.name in under_way or has_errors or rule.is_worth_asking(self.facts):
                    self._run(
                        rule, settings, instant, self.window.period_ms if rule.is_periodic else elapsed_ms, outcome
                    )
            except Exception as error:
                outcome.failures.append((rule.step, error))

    def _run(self, rule: Rule[Any], settings: Settings, instant: Instant, elapsed_ms: int, outcome: Outcome) -> None:
        window, own, tracks = self.window, settings.of(rule, self.window.group.model), self.incidents.tracks
        self.held_back.pop(rule.name, None)
        if not (own.enabled or rule.sidelines):
            return
        context = context_for(rule, self.incidents, instant.rules, window.now_ms)
        verdicts: Verdicts = {}
        try:
            verdicts = verdicts_from(rule.assess(self.facts, own, context), rule, self.facts, context)
        except Exception as error:  # Its subjects are unknown, and in time expire.
            outcome.failures.append((rule.step, error))
        if rule.assess_errors:
            self._note_errors(outcome)
            # A bug in the user's detector must not hide that the group's metrics are missing.
            is_hiding = isinstance(verdicts.get(GROUP), Diagnosis) and are_of_detectors(self.errors.recent)
            if self.errors.recent and not is_hiding:
                verdicts[GROUP] = rule.assess_errors(window, self.errors)
        bad = [subject for subject, verdict in verdicts.items() if isinstance(verdict, Diagnosis)]
        if not (bad or context.tracked):
            return
        if rule.sidelines and (hidden := [*bad, *(each for each in context.open_now if each not in verdicts)]):
            for subject in hidden:
                window.sideline(subject)
            self.facts.forget()
        if own.enabled:
            left = inhibition.inhibited(rule, verdicts, tracks, instant.rules)
            held = (
                said for each in bad if isinstance(said := verdicts.get(each), Diagnosis) and left.get(each) is not said
            )
            if summary := min((said.summary for said in held), default=None):
                self.held_back[rule.name] = summary
            self.incidents.apply(rule.with_hold_of(own), inhibition.capped(left, own.max_severity), instant, elapsed_ms)

    def _check_instances(self, settings: Settings, outcome: Outcome) -> None:
        """Forgets the detectors that are gone or off, and reports the state that no checkpoint could hold.

        This is done by period, and not at a checkpoint, so that findings do not depend on when checkpoints are written.
        """
        for name, instance in list(self.window.instances.items()):
            rule = settings.all_rules.get(name)
            own = rule and settings.of(rule, self.window.group.model)
            if isinstance(own, Detector) and own.enabled and own.identity == instance.identity:
                outcome.attempt(step_of_detector(name), instance.dump_state)
            else:
                del self.window.instances[name]

    def _learn(self, settings: Settings) -> None:
        tracks, rules, now_ms = self.incidents.tracks, settings.all_rules, self.window.now_ms
        self.window.forget_absent_pods(keep={track.subject.pod for track in tracks})
        pauses = [
            # Harm never becomes the new normal, so the pause for a critical incident is always new.
            Pause(track.subject.pod, now_ms if said.severity == "critical" else track.began_at_ms, rule.baselines)
            for track in tracks
            # A merged incident pauses the pods of its parts, and not its whole group.
            if (said := track.diagnosis) and not track.reach and (rule := rules[track.rule]).pauses_learning
        ]
        learn(self.baselines, settings.baselines_by_source, self.window, pauses)

    def _note_errors(self, outcome: Outcome) -> None:
        for step, error in outcome.failures:
            self.errors.note(step, error, self.window.now_ms)
        if self.errors.recent:  # Some steps run only once a period, so an error must count for longer than that.
            self.errors.forget_before(self.window.now_ms - SHORT_PERIODS * self.window.period_ms)

    def _add_actions(self, instant: Instant, outcome: Outcome) -> None:
        revise_actions(self.incidents.tracks, instant)
        outcome.findings = for_programs(outcome.findings, self.incidents.tracks, instant)

    def _link(self, settings: Settings, outcome: Outcome) -> None:
        outcome.findings = linked(outcome.findings, self.incidents.tracks, settings.all_rules)
