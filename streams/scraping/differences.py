"""Gives each pod's sample the settings on which the pods of its group disagree. A uniform group carries none."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from detectors.samples import MAX_SETTING_LENGTH, MAX_SETTINGS, MAX_TEXT_LENGTH, GroupKey, PodSample
from detectors.window.setting_values import ABSENT, CAP, HIDDEN, IMAGE, PRESENT, are_alike, number_in

_Settings = dict[str, str]


class PodSettings(NamedTuple):
    """A pod's settings, from its metrics and labels. None means unknown."""

    image: str | None
    cap: float | None
    cache_config: Mapping[str, str] | None
    arguments: str | None


class Differences:
    def __init__(self) -> None:
        # Settings seldom change, so each group's last result is cached with its inputs.
        self._last: dict[GroupKey, tuple[Sequence[PodSettings], list[_Settings | None]]] = {}

    def add_to(self, groups: Mapping[GroupKey, Sequence[tuple[PodSample, PodSettings]]]) -> None:
        last, self._last = self._last, {}
        for group, pods in groups.items():
            stated = [each for _, each in pods]
            if stated.count(stated[0]) == len(stated):
                continue
            self._last[group] = last[group] if group in last and last[group][0] == stated else (stated, _of(stated))
            for (sample, _), settings in zip(pods, self._last[group][1], strict=True):
                sample.settings = settings


def _of(stated: Sequence[PodSettings]) -> list[_Settings | None]:
    flags = [_flags_in(each.arguments or "") for each in stated]
    absent = {flag: ABSENT for of_pod in flags for flag in of_pod}
    pods = [_settings_of(each, own, absent) for each, own in zip(stated, flags, strict=True)]
    names = sorted({name for pod in pods for name in pod})
    differing = [name for name in names if _disagree({pod[name] for pod in pods if name in pod})][:MAX_SETTINGS]
    return [{name: pod[name] for name in differing if name in pod} or None for pod in pods]


def _flags_in(arguments: str) -> _Settings:
    pairs = (word.partition("=") for word in arguments.split() if word.startswith("--"))
    return {flag[:MAX_SETTING_LENGTH]: value or PRESENT for flag, _, value in pairs}


def _settings_of(stated: PodSettings, flags: _Settings, absent: _Settings) -> _Settings:
    """Returns one pod's settings. A flag counts as absent only if the pod's arguments are known in full."""
    is_whole = stated.arguments is not None and HIDDEN not in stated.arguments.split()
    settings = {**(absent if is_whole else {}), **flags, **(stated.cache_config or {})}
    if stated.image:
        settings[IMAGE] = stated.image[-MAX_TEXT_LENGTH:]
    if stated.cap:
        settings[CAP] = f"{stated.cap:.0f}"
    return settings


def _disagree(values: set[str]) -> bool:
    # Among numbers, the lowest and the highest are furthest apart.
    ordered = sorted(values, key=lambda value: (value == HIDDEN, number_in(value) or 0, value))
    return not all(are_alike(ordered[0], value) for value in ordered[1:])
