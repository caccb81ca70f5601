"""A rule says how far past its threshold a subject is. This decides if an incident opens, pages or ends."""

from dataclasses import replace

from detectors.verdicts import FINE, SHARE_TO_STAY, UNCHANGED, ByCause, Diagnosis, NewNormal, Verdict, Within, evidence

# Shares of the way from the old baseline to the fault. After a recovery, both the signal and the baseline are nearer.
_SIGNAL_SHARE, _BASELINE_SHARE = 0.25, 0.1


def decide(said: Verdict | ByCause | None, open_as: Diagnosis | None, keeps_cause: bool = False) -> Verdict | None:
    """Applies hysteresis to a rule's verdict.

    `open_as` is the subject's open incident, as last announced. None means that the subject's state is unknown.
    """
    if isinstance(said, dict):
        said = _choose_cause(said, open_as, keeps_cause)
    if isinstance(said, Within):
        return _ending(said, open_as)
    if not isinstance(said, Diagnosis):
        return FINE if said is UNCHANGED and open_as is None else said
    if said.holds(open_as is not None):
        return _with_severity(said, open_as)
    return None if said.excess >= 1 else FINE


def _choose_cause(said: ByCause, open_as: Diagnosis | None, keeps_cause: bool) -> Verdict | None:
    """Picks the verdict of one cause.

    Each cause has a hysteresis of its own. If none holds, only the open cause's verdict can end the incident.
    """
    open_cause = open_as.cause if open_as else None
    own = said.get(open_cause) if open_cause else FINE
    lasts = own.holds(True) if isinstance(own, Diagnosis) else isinstance(own, Within) and _ending(own, open_as) is None
    if keeps_cause and lasts:
        return own
    holding = (each for cause, each in said.items() if isinstance(each, Diagnosis) and each.holds(cause == open_cause))
    return next(holding, own)


def _with_severity(said: Diagnosis, open_as: Diagnosis | None) -> Diagnosis:
    before = open_as.severity if open_as else None
    if said.harm >= SHARE_TO_STAY if before == "critical" else said.harm >= 1 and said.may_page:
        return replace(said, severity="critical")
    return replace(said, severity="warning") if said.severity == "info" and before not in (None, "info") else said


def _ending(said: Within, open_as: Diagnosis | None) -> Verdict | None:
    if open_as is None or open_as.comparison is None:
        return FINE
    (at_fault, before), (now, usual_now) = open_as.comparison, said.comparison
    if at_fault == before:
        return FINE

    def share_of_the_way(value: float) -> float:
        return (value - before) / (at_fault - before)

    if share_of_the_way(now) >= _SIGNAL_SHARE and share_of_the_way(usual_now) >= _BASELINE_SHARE:
        words = f"{said.name} was {said.worded(before)} before the incident and is {said.worded(now)} now"
        return NewNormal(words, evidence(**{said.key: now}))
    return None if said.latest is not None and share_of_the_way(said.latest) >= SHARE_TO_STAY else FINE
