"""Where a finding sends its reader: the console, the rule's runbook, and the config's own links."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from detectors.incidents.findings import Finding

# Other braces stay as they are, since Grafana's URLs hold JSON.
PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w./-]*)\}", re.A)
LABEL_PREFIX = "labels."
FIELDS = (
    *("pod", "engine", "node", "model", "namespace", "cluster", "role"),
    *("rule", "cause", "incident_id", "since_ms", "time_ms"),
)
MAX_LINK_LENGTH = 2_500  # With its name, a link fits one of Slack's blocks.


@dataclass(frozen=True)
class Links:
    # The URL has no trailing slash.
    console_url: str | None = None
    templates: Mapping[str, str] = field(default_factory=dict)

    def added_to(self, finding: Finding) -> Finding:
        if not (self.console_url or self.templates):
            return finding
        links, values = {}, _values(finding)
        if self.console_url:
            links["runbook"] = f"{self.console_url}/runbooks/{quote(finding.rule, safe='')}"
            links["console"] = f"{self.console_url}/incidents/{finding.incident_id}"
        for name, template in self.templates.items():
            filled = PLACEHOLDER.sub(lambda match: quote(values.get(match[1]) or "", "", errors="replace"), template)
            if len(filled) <= MAX_LINK_LENGTH:
                links[name] = filled
        return replace(finding, links=links)


def _values(finding: Finding) -> dict[str, str | None]:
    group, (pod, engine, *_) = finding.group, finding.diagnosis.culprit or finding.subject
    values = (
        *(pod, engine, finding.node, group.model, group.namespace, group.cluster, group.role),
        *(finding.rule, finding.diagnosis.cause, finding.incident_id, str(finding.since_ms), str(finding.time_ms)),
    )
    labels = {LABEL_PREFIX + name: text for name, text in (dict(group.labels) | dict(finding.labels)).items()}
    return {**dict(zip(FIELDS, values, strict=True)), **labels}
