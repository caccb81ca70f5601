"""Whether a model that was in use has lost all the pods that served it, or can no longer be seen."""

from typing import NamedTuple

from detectors.window.group import Window
from detectors.window.pod import PodHistory

# An outage that began in a lull may harm nobody, and pods that are back within this time have woken nobody.
_OUTLASTS_LULL_MS = 240_000


def is_harmful(window: Window) -> bool:
    """Whether anyone is known to want what a group in which nothing serves no longer gives."""
    use = window.use
    has_outlasted_lull = use.is_in_use and window.now_ms - use.seen_at_ms >= _OUTLASTS_LULL_MS
    return use.was_busy or has_outlasted_lull or window.router.is_asked


class Replacement(NamedTuple):
    """The pods that served a model in use have been removed, and no other pod serves it yet."""

    new_pods: list[PodHistory]
    seconds: float


def find_replacement(window: Window) -> Replacement | None:
    use = window.use
    if not (use.is_in_use and (use.last_removed or any(pod.terminating for pod in window.present))):
        return None
    pods = window.remaining_pods()
    if any(pod.has_served for pod in pods):
        return None
    return Replacement(pods, (window.now_ms - use.seen_at_ms) / 1000)


def blind_kinds(window: Window) -> set[bool]:
    """Returns whether the pods that give no engines are down. Both values mean that they fail differently."""
    return {pod.is_down for pod in window.expected if pod.problem and not pod.terminating}
