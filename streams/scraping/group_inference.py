"""Guesses the group of a pod that has never answered, from the pods like it that have.

A model label is seldom the served name, which can hold a slash. By its label alone, a pod that is
loading would be a group of its own, in which nothing answers.
"""

from collections.abc import Iterable, Iterator, Mapping

from detectors.samples import INFRASTRUCTURE, GroupKey

WORKLOAD_LABEL = "workload"
_MAX_KINDS = 20_000

_Kind = tuple[GroupKey, str | None]


class GroupInference:
    def __init__(self) -> None:
        # Entries outlive their pods, because a lone replica may be gone before its replacement starts.
        self._groups: dict[_Kind, tuple[GroupKey, ...]] = {}

    def learn(self, by_labels: GroupKey, labels: Mapping[str, str], groups: tuple[GroupKey, ...]) -> None:
        for kind in _kinds(by_labels, labels):
            if kind[1] is None and groups[0].role == INFRASTRUCTURE:
                continue  # A router may carry the model label of the pods behind it.
            self._groups.pop(kind, None)
            self._groups[kind] = groups
        while len(self._groups) > _MAX_KINDS:
            del self._groups[next(iter(self._groups))]

    def learned(self) -> list[tuple[GroupKey, str | None, tuple[GroupKey, ...]]]:
        return [(*kind, groups) for kind, groups in self._groups.items()]

    def resume(self, learned: Iterable[tuple[GroupKey, str | None, tuple[GroupKey, ...]]]) -> None:
        self._groups = {(by_labels, workload): groups for by_labels, workload, groups in learned}

    def guess(self, by_labels: GroupKey, labels: Mapping[str, str]) -> tuple[GroupKey, ...] | None:
        return next((self._groups[kind] for kind in _kinds(by_labels, labels) if kind in self._groups), None)


def _kinds(by_labels: GroupKey, labels: Mapping[str, str]) -> Iterator[_Kind]:
    if workload := labels.get(WORKLOAD_LABEL):
        yield by_labels, workload
    if by_labels.model:
        yield by_labels, None
