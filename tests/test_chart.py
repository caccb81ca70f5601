"""What the Helm chart renders. test_deploy.py installs it and runs it."""

import json
import re
import tomllib
from importlib.metadata import version
from urllib.parse import urlencode

import pytest
import yaml

from inferwatch.config import load_config
from tests.chart import CHART, DEPLOY, container_of, helm, manifests, of_kind, rendered
from tests.processes import http_get
from tests.prometheus_server import Backfill, Prometheus

ON = {"enabled": True}
PAGER = {"pager": {"kind": "alertmanager", "url": "http://alertmanager:9093"}}
KAFKA = {"layout": "kafka", "config": {"kafka": {"brokers": ["kafka:9092"]}, "notifiers": PAGER}}
CHAT = {"group": "llm/chat", "scaleTargetRef": {"name": "chat"}, "maxReplicaCount": 16}
KEDA = ON | {"serverAddress": "http://prometheus.monitoring:9090", "scaledObjects": [CHAT]}
EVERYTHING = dict.fromkeys(("podMonitor", "prometheusRule", "grafanaDashboard"), ON) | {
    "keda": KEDA,
    "ingress": ON | {"host": "watch.example", "tlsSecretName": "watch-tls"},
}


def config_of(objects):
    return tomllib.loads(of_kind("ConfigMap", objects)[0]["data"]["inferwatch.toml"])


def pods_of(objects):
    return {container_of(each)["args"][0]: each["spec"]["template"] for each in of_kind("Deployment", objects)}


@pytest.mark.parametrize("values", [{}, EVERYTHING, KAFKA | EVERYTHING], ids=["defaults", "watch", "kafka"])
def test_the_chart_passes_helm_lint(values):
    done = helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout


def test_the_kustomize_folders_are_what_the_chart_renders():
    assert [str(path) for path, text in manifests().items() if path.read_text() != text] == [], "run `make manifests`"


def test_by_default_one_pod_of_this_release_watches_its_namespace_and_nothing_is_exposed():
    objects = rendered()
    kinds = ["ConfigMap", "Deployment", "PersistentVolumeClaim", "Role", "RoleBinding", "ServiceAccount"]
    assert sorted(each["kind"] for each in objects) == kinds
    container = container_of(*of_kind("Deployment", objects))
    assert container["image"] == f"inferwatch:{version('inferwatch')}"
    assert "--console=8080" in container["args"]
    assert load_config(config_of(objects)).discovery.is_on


def test_the_config_keeps_its_types_and_its_odd_names():
    config = {
        "kafka": {"evidence_retention_megabytes": 20_000_000},
        "scrape": {"interval_seconds": 2.5},
        "targets": [{"url": "http://[fd00::1]:8000", "labels": {"llm-d.ai/role": 'é "a"\\\n<b>', "token": "x"}}],
        "models": {"meta-llama/Llama-3.1-8B": {"rules": {"queue_growth": {"max_num_seqs": 64, "enabled": False}}}},
        "console": {"url": "https://watch.example/llm", "hosts": ["other"]},
    }
    written = config_of(rendered({"config": config | {"discovery": None}}))
    assert written == config
    assert load_config(written).kafka.evidence_retention_megabytes == 20_000_000


def test_a_change_of_the_config_restarts_every_pod():
    changed = KAFKA | {"config": KAFKA["config"] | {"scrape": {"interval_seconds": 15}}}
    before, again, after = (pods_of(rendered(values)) for values in (KAFKA, KAFKA, changed))
    assert before == again
    assert [name for name in before if before[name] != after[name]] == ["scrape", "detect", "notify", "console"]


def test_without_a_notifier_the_kafka_layout_has_no_pod_that_would_fail_for_want_of_one():
    assert list(pods_of(rendered(KAFKA | {"config": {"kafka": {"brokers": ["k"]}}}))) == ["scrape", "detect", "console"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"config": {"console": {"token": "hunter2"}}}, "set token_file"),
        ({"config": {"console": {"read_token": "hunter2"}}}, "set read_token_file"),
        ({"config": {"targets": [{"url": "a:1", "auth": {"password": "hunter2"}}]}}, "config.targets[0].auth.password"),
        ({"config": {"notifiers": {"a": {"kind": "slack", "url": "https://a/hunter2"}}}}, "set url_file"),
        ({"config": {"notifiers": {"a": {"url": ["https://me:hunter2@a"]}}}}, "config.notifiers.a.url[0] has a login"),
        ({"config": {"targets": [{"url": "me:hunter2@a:8000"}]}}, "config.targets[0].url has a login"),
        ({"layout": "kafka"}, "needs config.kafka.brokers"),
        ({"layout": "both"}, "layout"),
        ({"podMonitr": ON}, "podMonitr"),
        ({"ingress": ON}, "needs ingress.host"),
        ({"keda": KEDA | {"serverAddress": ""}}, "needs keda.serverAddress"),
        ({"keda": KEDA | {"scaledObjects": [CHAT | {"minReplicaCount": 0}]}}, "minReplicaCount"),
        ({"keda": KEDA | {"triggerMetadata": {"ignoreNullValues": "true"}}}, "ignoreNullValues"),
    ],
)
def test_secrets_and_mistakes_in_the_values_are_refused(values, complaint):
    done = helm("template", CHART, values=values)
    assert done.returncode == 1
    assert complaint in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("kubernetes", "grants"),
    [
        ({"namespaces": ["llm", "other"]}, {("RoleBinding", "llm"), ("RoleBinding", "other")}),
        ({"namespaces": ["other", "*"]}, {("ClusterRoleBinding", None)}),
        (None, set()),
    ],
)
def test_the_account_may_read_pods_only_where_it_discovers_them(kubernetes, grants):
    objects = rendered({"config": {"discovery": {"kubernetes": kubernetes}}})
    bindings = [each for each in objects if "roleRef" in each]
    assert {(each["kind"], each["metadata"].get("namespace")) for each in bindings} == grants
    for binding in bindings:
        assert binding["subjects"] == [{"kind": "ServiceAccount", "name": "inferwatch", "namespace": "llm"}]
        (role,) = (
            each for each in of_kind(binding["roleRef"]["kind"], objects) if each["metadata"] == binding["metadata"]
        )
        assert role["rules"] == [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
    assert pods_of(objects)["watch"]["spec"]["automountServiceAccountToken"] == bool(grants)


@pytest.mark.parametrize(
    ("console", "is_optional"), [({}, [False]), ({"read_token_file": "/a"}, [True]), ({"token_file": "/a"}, [])]
)
def test_an_exposed_console_needs_the_secrets_token_unless_the_config_names_one(console, is_optional):
    container = container_of(*of_kind("Deployment", rendered({"service": ON, "config": {"console": console}})))
    references = [each["valueFrom"]["secretKeyRef"] for each in container["env"]]
    assert [each.get("optional", False) for each in references if each["key"] == "console-token"] == is_optional


def test_the_documented_values_render():
    blocks = re.findall(r"```yaml\n(.*?)```", (DEPLOY.parent / "docs/deploying.md").read_text(), re.S)
    pods = [sorted(pods_of(rendered(yaml.safe_load(block)))) for block in blocks]
    assert pods == [["console", "detect", "notify", "scrape"], ["watch"], ["watch"]]


def test_every_pod_gets_the_users_own_module():
    volume, mount = {"name": "mine", "configMap": {"name": "my-rules"}}, {"name": "mine", "mountPath": "/opt/mine"}
    variable = {"name": "PYTHONPATH", "value": "/opt/mine"}
    objects = rendered(KAFKA | {"extraVolumes": [volume], "extraVolumeMounts": [mount], "extraEnv": [variable]})
    pods = [each["spec"] for each in pods_of(objects).values()]
    found = [
        (pod["volumes"][-1], pod["containers"][0]["volumeMounts"][-1], pod["containers"][0]["env"][-1]) for pod in pods
    ]
    assert found == 4 * [(volume, mount, variable)]


def test_the_optional_objects_select_the_pods_of_their_own_release_and_hold_the_shipped_files():
    objects = rendered(KAFKA | EVERYTHING, release="east")
    pods = pods_of(objects) | {"of another release": pods_of(rendered())["watch"]}

    def selected(labels):
        return [name for name, pod in pods.items() if labels.items() <= pod["metadata"]["labels"].items()]

    (service,), (ingress,), (monitor,), (rule,) = (
        of_kind(kind, objects) for kind in ("Service", "Ingress", "PodMonitor", "PrometheusRule")
    )
    assert selected(service["spec"]["selector"]) == ["console"]
    assert ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] == service["metadata"]["name"]
    assert config_of(objects)["console"]["url"] == "https://watch.example"
    assert selected(monitor["spec"]["selector"]["matchLabels"]) == ["scrape", "detect", "notify", "console"]
    assert "prometheus.io/scrape" not in pods["detect"]["metadata"]["annotations"]
    assert rule["spec"] == yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
    assert (
        of_kind("ConfigMap", objects)[1]["data"]["inferwatch.json"] == (DEPLOY / "grafana/dashboard.json").read_text()
    )


def test_the_scaled_object_is_the_documented_example():
    (scaled,) = of_kind("ScaledObject", rendered({"keda": KEDA}))
    assert scaled["spec"] == yaml.safe_load((DEPLOY.parent / "docs/examples/keda.yaml").read_text())["spec"]


NOW = 1_700_000_000


def process(needed, since=-600, until=0, ready=1, judging_until=0):
    """The scrapes of one process, at times in seconds from now."""
    return needed, range(since, until + 1, 30), ready, judging_until


# What KEDA reads in each case. With no series, the size stays as it is.
AUTOSCALING = {
    "one worker": ([process(4)], ["4"]),
    "two workers have the group": ([process(4), process(6)], ["6"]),
    "a pod has just replaced another": ([process(4, until=-60), process(5, since=0)], ["5"]),
    "a pod was replaced a while ago": ([process(9, until=-150), process(5, since=-90)], ["5"]),
    "the worker that had the group is rebalancing": ([process(9, ready=0), process(5)], ["5"]),
    "inferwatch has never seen the group": ([], []),
    "inferwatch is down, and no staleness marker says so": ([process(4, until=-150)], []),
    "the worker has lost Kafka": ([process(4, ready=0)], []),
    "the scraper is down": ([process(4, judging_until=-210)], []),
}


def test_the_scaled_objects_query_gives_one_current_figure_or_none(tmp_path):
    backfill = Backfill()
    for case, (processes, _) in AUTOSCALING.items():
        for number, (needed, times, ready, judging_until) in enumerate(processes):
            for second in times:
                body = (
                    f'inferwatch_group_replicas_needed{{group="{case}",namespace="llm"}} {needed}\n'
                    f'inferwatch_ready{{command="detect"}} {ready}\n'
                    f"inferwatch_rounds_total {600 + min(second, judging_until)}\n"
                )
                backfill.scrape(
                    NOW + second, {"job": "inferwatch", "instance": f"{case}-{number}", "namespace": "own"}, body
                )
    objects = rendered({"keda": KEDA | {"scaledObjects": [CHAT | {"group": case} for case in AUTOSCALING]}})
    answers = {}
    with Prometheus(tmp_path, backfill=backfill) as prometheus:
        for case, scaled in zip(AUTOSCALING, of_kind("ScaledObject", objects), strict=True):
            query = urlencode({"query": scaled["spec"]["triggers"][0]["metadata"]["query"], "time": NOW})
            result = json.loads(http_get(prometheus.port, f"/api/v1/query?{query}")[1])["data"]["result"]
            answers[case] = [each["value"][1] for each in result]
    assert answers == {case: expected for case, (_, expected) in AUTOSCALING.items()}
