"""A pod keeps restarting."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from detectors import panels, phrases
from detectors.diagnosis.exits import fatal_note, led_by_reason
from detectors.diagnosis.facts import Facts
from detectors.panels import Charts, Measure, Panel
from detectors.readouts import Readout
from detectors.rule import Condition, Context, Rule, RuleSettings
from detectors.scales import HOUR_MS
from detectors.verdicts import FINE, Advice, Assessment, Diagnosis, RuleState, Verdicts, evidence
from detectors.window.group import Window
from detectors.window.pod import PodHistory
from detectors.window.pod_life import MAX_RESTARTS_KEPT


@dataclass(frozen=True)
class Settings(RuleSettings):
    max_restarts_per_hour: Annotated[int, Ge(0), Le(MAX_RESTARTS_KEPT - 1)] = 2


_ADVICE = Advice(
    (
        "The engine runs out of device or host memory under load, or one kind of request crashes it.",
        "A liveness probe is too strict, or the GPU is faulty.",
    ),
    ("Compare the last exits' reasons and logs. If only this pod restarts, move it to another node.",),
)


def assess(facts: Facts, settings: Settings, context: Context) -> Assessment:
    window = facts.window
    verdicts: Verdicts = {}
    for pod in window.expected:
        restarts = _recent_restarts(window, pod)
        if len(restarts) > settings.max_restarts_per_hour:
            seconds = (window.now_ms - restarts[0]) / 1000
            summary = (
                f"{pod.name} has restarted {phrases.counted(len(restarts), 'time')} in {phrases.duration(seconds)}"
                f"{phrases.kubernetes_note(pod)}"
            )
            summary += f"; at its last exit, {note}" if (note := fatal_note(pod.fatal_error)) else ""
            numbers, advice = (
                evidence(restarts=len(restarts), window_seconds=seconds),
                led_by_reason(_ADVICE, pod, HOUR_MS),
            )
            verdicts[pod.subject] = Diagnosis("repeated_restarts", summary, numbers, advice, restarts[0])
        elif looping := _already_looping(pod, settings):
            verdicts[pod.subject] = looping
        elif pod.problem is None:
            verdicts[pod.subject] = FINE
    return verdicts


def _restarted_pods(facts: Facts) -> list[PodHistory]:
    return [pod for pod in facts.window.expected if pod.restarts_ms or (pod.life and pod.life.state.restarts)]


def _recent_restarts(window: Window, pod: PodHistory) -> list[int]:
    # The metrics and Kubernetes see mostly the same restarts, and each can miss some.
    accounts = (pod.restarts_ms, pod.life.restarts_ms if pod.life else [])
    return max(([at_ms for at_ms in each if window.now_ms - at_ms < HOUR_MS] for each in accounts), key=len)


def _already_looping(pod: PodHistory, settings: Settings) -> Diagnosis | None:
    """Reports a crash loop that began before watching did. Its pauses are minutes long, too slow to count anew."""
    if pod.life is None or pod.has_answered:
        return None
    state = pod.life.state
    if state.waiting_reason != "CrashLoopBackOff" or state.restarts <= settings.max_restarts_per_hour:
        return None
    summary = (
        f"{pod.name} has restarted {phrases.counted(state.restarts, 'time')} and does not answer"
        f"{phrases.kubernetes_note(pod)}"
    )
    advice = led_by_reason(_ADVICE, pod, HOUR_MS)
    return Diagnosis("repeated_restarts", summary, evidence(restarts=state.restarts), advice, pod.first_seen_ms)


def _signs_of_restarts(facts: Facts) -> RuleState | None:
    pods = facts.window.expected
    has_counters = any(engine.counters for pod in facts.window.answering for engine in pod.engines.values())
    if (
        not facts.window.answering
        or has_counters
        or any(pod.life or pod.started_at_seconds or pod.restarts_ms for pod in pods)
    ):
        return None
    return RuleState("no_data", "no pod exports a counter or its start time, so restarts cannot be seen")


def _figures(facts: Facts, settings: Settings) -> str:
    most = max((len(_recent_restarts(facts.window, pod)) for pod in _restarted_pods(facts)), default=0)
    seen = f"a pod has restarted {phrases.counted(most, 'time')}" if most else "no pod has restarted"
    return f"{seen} in the last hour (threshold: over {phrases.counted(settings.max_restarts_per_hour, 'restart')})"


RULE = Rule(
    "restart_loop",
    title="Restarting repeatedly",
    noun="restart loop",
    may_be_its_node=True,
    may_be_its_gpu=True,
    defaults=Settings(),
    assess=assess,
    is_worth_asking=_restarted_pods,
    readout=Readout(_figures, (_signs_of_restarts,)),
    charts=Charts((Panel("Restarts so far", measure=Measure("restarts")), panels.ANSWERS)),
    resolve_after_ms=300_000,
    is_periodic=True,
    shows=(Condition.CRASH_LOOP, Condition.FAILURES),
)
