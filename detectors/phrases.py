"""Numbers and names as they read in a summary."""

from collections.abc import Sequence

from detectors.window.pod import PodHistory

# Between a new revision's name and the old one's.
VERDICTS = {
    "worse": "is worse than",
    "same": "serves as well as",
    "better": "is better than",
    "too_early": "cannot yet be compared with",
}


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h"


def latency(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else duration(seconds)


def rate(per_second: float) -> str:
    return f"{per_second:.0f}" if per_second >= 100 else f"{per_second:.1f}" if per_second >= 1 else f"{per_second:.2f}"


def percent(share: float) -> str:
    """Formats a share as a percentage, with more digits if it is small."""
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def attained(share: float) -> str:
    """Formats an attained share, and never rounds it up to 100%."""
    return f"{min(100 * share, 100 if share == 1 else 99.999):.{3 if share < 0.99 else 4 if share < 0.9999 else 5}g}%"


def counted(number: float, noun: str) -> str:
    whole = round(number)
    return f"{whole} {noun}" if whole == 1 else f"{whole} {noun}s"


def clipped(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def listed(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def kubernetes_note(pod: PodHistory) -> str:
    """Returns what Kubernetes says is wrong with the pod, as the end of a summary."""
    if pod.life is None:
        return ""
    state = pod.life.state
    notes = [state.waiting_reason] if state.waiting_reason else []
    if notes and state.waiting_message:
        notes[0] += f" ({state.waiting_message})"
    if state.unpassed_probe:
        notes.append(f"its {state.unpassed_probe} probe does not pass")
    if state.exit_reason:
        code = "" if state.exit_code is None else f" with code {state.exit_code}"
        container = f" in container {state.exit_container}" if state.exit_container else ""
        notes.append(f"last exit {state.exit_reason}{code}{container}")
    return f"; Kubernetes says {', '.join(notes)}" if notes else ""


def engine_name(pod: PodHistory, engine: str) -> str:
    return pod.name if len(pod.engines) == 1 else f"engine {engine} of {pod.name}"
