"""How one pod's settings differ from those of its healthy peers."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from detectors import phrases
from detectors.window.group import Window
from detectors.window.pod import PodHistory
from detectors.window.setting_values import ABSENT, DERIVED, HIDDEN, PRESENT, are_alike, number_in, shown

# The variant of a verdict that a setting explains, and the cause that its findings give in place of the symptom.
CONFIG = "config"

_MOST_NAMED = 3
_STATES = {"True": "on", "False": "off"}


class Difference(NamedTuple):
    name: str
    own: str
    usual: str
    # Whether no peer has the pod's value or a third one.
    is_unanimous: bool

    @property
    def key(self) -> str:
        """The name that a flag shares with the label that reports it."""
        return self.name.removeprefix("--").replace("-", "_").removeprefix("no_")

    @property
    def is_lower(self) -> bool:
        own, usual = number_in(self.own), number_in(self.usual)
        return own is not None and usual is not None and own < usual

    @property
    def turns_off(self) -> bool:
        return self.own == "False" or (self.name.startswith("--no-") and self.own == PRESENT)


def healthy_pods(window: Window) -> list[PodHistory]:
    """Returns the pods that answer and are ready, and have no engine that is stalled."""
    pods = (pod for pod in window.answering if not (pod.is_unready or pod.terminating))
    return [pod for pod in pods if window.all_engines_work(pod)]


def differences_of(pod: PodHistory, peers: Collection[PodHistory]) -> list[Difference]:
    """Returns the settings in which the pod is unlike most of the peers that state them."""
    found: dict[str, Difference] = {}
    # What the server reports comes first, and then stands for the flag of the same name.
    for name, own in sorted((pod.settings or {}).items(), key=lambda item: (item[0].startswith("--"), item[0])):
        stated = [peer.settings[name] for peer in peers if peer is not pod and peer.settings and name in peer.settings]
        if not stated:
            continue
        # A value that most peers have is also the middle one.
        usual = sorted(stated, key=lambda value: (number_in(value) or 0, value))[len(stated) // 2]
        agreeing = sum(are_alike(usual, value) and not are_alike(own, value) for value in stated)
        if agreeing > len(stated) / 2:
            difference = Difference(name, own, usual, agreeing == len(stated))
            found.setdefault(difference.key, difference)
    return list(found.values())


def in_words(pod: PodHistory, differences: Sequence[Difference]) -> str:
    named, more = differences[:_MOST_NAMED], len(differences) - _MOST_NAMED
    own = phrases.listed([_setting(each.name, each.own) for each in named])
    usual = phrases.listed([_setting(each.name, each.usual) for each in named])
    if len(named) == 1 and named[0].usual in _STATES:
        usual = f"it {_STATES[named[0].usual]}"
    peers = "its peers" if all(each.is_unanimous for each in named) else "most of its peers"
    rest = f" (and {phrases.counted(more, 'more difference')})" if more > 0 else ""
    return f"{pod.name} has {own}; {peers} have {usual}{rest}"


def _setting(name: str, value: str) -> str:
    if value in (ABSENT, PRESENT, HIDDEN):
        return f"no {name}" if value == ABSENT else name
    if name in DERIVED and number_in(value) is not None:
        return DERIVED[name][1].format(shown(name, value))
    if value in _STATES and name.startswith("enable_"):
        name = name.removeprefix("enable_").replace("_", " ")
    return f"{name} {_STATES.get(value, value)}"
