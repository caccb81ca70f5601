"""What the words in a search box find: incidents, groups and pods."""

from collections.abc import Iterable

from detectors.incidents.inhibition import Rules
from detectors.status import PodStatus
from inferwatch.console.incidents import TrackedIncident
from inferwatch.console.overview import Row

_MAX_WORDS = 8


class Search:
    """Matches the items whose displayed text contains every word of the query, ignoring case."""

    def __init__(self, query: str, rules: Rules) -> None:
        self.words, self._rules = query.casefold().split()[:_MAX_WORDS], rules

    def finds_incident(self, incident: TrackedIncident) -> bool:
        return not self._lacking(self._texts_of_incident(incident))

    def finds_pod(self, pod: PodStatus) -> bool:
        return not self._lacking(self._texts_of_pod(pod))

    def finds_group(self, row: Row) -> bool:
        of_incidents = (text for each in row.incidents for text in self._texts_of_incident(each))
        of_pods = (text for pod in row.group.status.pods for text in self._texts_of_pod(pod))
        return not self._lacking([*self._texts_of_group(row), *self._names_of(row.pending), *of_incidents, *of_pods])

    def within(self, row: Row) -> "Search":
        """The search for the pods of a group that was found. It drops the words that only found the group."""
        return Search(" ".join(self._lacking(self._texts_of_group(row))), self._rules)

    def pods_of(self, row: Row) -> list[str]:
        """The names of the pods that it finds. A pod whose whole name is given wins over those that only contain it."""
        found = [pod.pod for pod in row.group.status.pods if self.finds_pod(pod)] if self.words else []
        return [name for name in found if name.casefold() in self.words] or found

    def _lacking(self, texts: Iterable[str | None]) -> list[str]:
        whole = "\n".join(filter(None, texts)).casefold() if self.words else ""
        return [word for word in self.words if word not in whole]

    def _names_of(self, rules: Iterable[str]) -> list[str]:
        """Each rule's name and its title, such as "engine_stall" and "Engine stalled"."""
        return [f"{name} {self._rules[name].title}" if name in self._rules else name for name in rules]

    def _texts_of_group(self, row: Row) -> list[str]:
        return [str(row.group.key), row.health]

    def _texts_of_pod(self, pod: PodStatus) -> list[str | None]:
        return [pod.pod, pod.node, pod.revision, pod.state, pod.state.replace("_", " "), *self._names_of(pod.rules)]

    def _texts_of_incident(self, incident: TrackedIncident) -> list[str | None]:
        data = incident.data
        of_finding = [*self._names_of([data.rule]), data.cause, data.severity, data.summary, incident.id]
        return [str(incident.group), *of_finding, data.pod, data.node, *data.affected, *data.labels.values()]
