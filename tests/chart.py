"""Renders the Helm chart, and writes the manifests in deploy/kubernetes/ from it: `make manifests`."""

import json
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tests.conftest import program

DEPLOY = Path(__file__).parents[1] / "deploy"
CHART, KUSTOMIZE = DEPLOY / "helm" / "inferwatch", DEPLOY / "kubernetes"
_HEADER = "# `make manifests` writes this file from the chart in deploy/helm/inferwatch.\n"
_EXPOSED_NOTE = "# It opens the console to the cluster, and needs `console-token` in the Secret `inferwatch`.\n"
_ACCESS_FILES = {"ServiceAccount": "service-account", "Role": "role", "RoleBinding": "role-binding"}
# kubectl gives the namespace, and Kustomize restarts the pods by renaming the ConfigMap.
_HELM_KEYS = {
    "namespace",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "helm.sh/chart",
    "helm.sh/resource-policy",
    "checksum/config",
}

Json = dict[str, Any]


def helm(*arguments: object, values: Json | None = None) -> subprocess.CompletedProcess[str]:
    command = [program("helm", "micromamba create -c conda-forge kubernetes-helm"), *map(str, arguments), "--values=-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True, check=False)


def rendered(values: Json | None = None, release: str = "inferwatch") -> list[Json]:
    done = helm("template", release, CHART, "--namespace=llm", values=values)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def of_kind(kind: str, objects: list[Json]) -> list[Json]:
    return [each for each in objects if each["kind"] == kind]


def container_of(deployment: Json) -> Json:
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    return container


def values_of(layout: str) -> Json:
    """The values that stand for a Kustomize folder."""
    return {"layout": layout, "config": tomllib.loads((KUSTOMIZE / layout / "inferwatch.toml").read_text())}


def manifests() -> dict[Path, str]:
    return {
        KUSTOMIZE / f"{name}.yaml": _HEADER + note + yaml.safe_dump(_without_helm(content), sort_keys=False)
        for name, content, note in _files()
    }


def _files() -> Iterator[tuple[str, Json, str]]:
    layouts = {layout: rendered(values_of(layout)) for layout in ("watch", "kafka")}
    for layout, objects in layouts.items():
        for each in objects:
            if each["kind"] == "Deployment":
                yield f"{layout}/{container_of(each)['args'][0]}", each, ""
            elif each["kind"] == "PersistentVolumeClaim":
                yield f"{layout}/state", each, ""
            elif each["kind"] != "ConfigMap":
                yield f"access/{_ACCESS_FILES[each['kind']]}", each, ""
    exposed = rendered(values_of("watch") | {"service": {"enabled": True}})
    yield "exposed-console/service", *of_kind("Service", exposed), ""
    before, after = (container_of(*of_kind("Deployment", objects)) for objects in (layouts["watch"], exposed))
    yield "exposed-console/kustomization", _console_component(before, after), _EXPOSED_NOTE


def _console_component(before: Json, after: Json) -> Json:
    """Appends what an exposed console's container has in addition. Of two `--console` flags, the last counts."""
    patch = [
        {"op": "add", "path": f"/spec/template/spec/containers/0/{key}/-", "value": item}
        for key in ("args", "ports", "env")
        for item in after[key]
        if item not in before[key]
    ]
    target = {"kind": "Deployment", "labelSelector": "inferwatch/console=true"}
    return {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": ["service.yaml"],
        "patches": [{"target": target, "patch": _Block(yaml.safe_dump(patch, sort_keys=False))}],
    }


class _Block(str):
    """Text that YAML shows line by line."""


yaml.SafeDumper.add_representer(
    _Block, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|")
)


def _without_helm(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_helm(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _without_helm(each) for key, each in value.items() if key not in _HELM_KEYS}
    return {key: each for key, each in kept.items() if (key, each) != ("annotations", {})}


if __name__ == "__main__":
    for path, text in manifests().items():
        path.write_text(text)
