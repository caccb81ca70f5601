"""The files that deploy inferwatch. No Docker engine is needed, and none is tested."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from yarl import URL

from inferwatch.cli import cli
from inferwatch.config import ConfigFile
from tests.alertmanager_server import Alertmanager
from tests.broker import free_port
from tests.conftest import program
from tests.kubernetes_server import KubernetesServer
from tests.processes import eventually, http_get
from tests.prometheus_server import Prometheus

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def parsed(command, arguments):
    """Under its parent: click keeps the help option that it makes at a command's first use."""
    parent = cli.make_context("inferwatch", [], resilient_parsing=True)
    return cli.commands[command].make_context(command, arguments, parent).params


def compose_services(**environment):
    compose = program("docker-compose", "micromamba create -c conda-forge docker-compose")
    command = [compose, "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))["services"]


def test_compose_publishes_on_loopback_and_checks_every_services_health():
    services = compose_services().values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(service["healthcheck"]["test"] for service in services)


def test_compose_mounts_the_templates_that_alertmanagers_config_names():
    config, *others = compose_services()["alertmanager"]["volumes"]
    named = yaml.safe_load(Path(config["source"]).read_text())["templates"]
    assert [each["target"] for each in others] == [str(Path(config["target"]).with_name(name)) for name in named]
    assert all(Path(each["source"]).is_file() for each in others)


def test_one_setting_points_compose_at_real_pods():
    command = compose_services(INFERWATCH_TARGETS="http://a:8000 http://b:8000")["scrape"]["command"]
    assert command[-3:] == ["9400", "http://a:8000", "http://b:8000"]


def test_the_compose_services_bring_a_finding_to_alertmanager(kafka, processes, tmp_path):
    """Commands, config files and health checks are the compose file's own. Only addresses and mounts are mapped."""
    services, fleet, console = compose_services(), f"127.0.0.1:{free_port()}", free_port()
    with Alertmanager(tmp_path, config_file=services["alertmanager"]["volumes"][0]["source"]) as alertmanager:
        places = {"kafka:19092": kafka.brokers[0], "http://alertmanager:9093": alertmanager.url}
        places |= {f"{host}:8000": fleet for host in ("fleet", "0.0.0.0", "127.0.0.1")}
        places |= {"0.0.0.0:8080": f"127.0.0.1:{console}", "localhost:8080": f"localhost:{console}"}

        def mapped(text):
            return re.sub("|".join(map(re.escape, places)), lambda match: places[match[0]], text)

        checks, ports = [], []
        for name, service in ((name, service) for name, service in services.items() if "build" in service):
            for mount in service.get("volumes", []):
                places[mount["target"]] = str(tmp_path / f"{name}.toml")
                (tmp_path / f"{name}.toml").write_text(mapped(Path(mount["source"]).read_text()))
            environment = {key: mapped(value) for key, value in service.get("environment", {}).items()}
            environment |= {"INFERWATCH_TOPIC_PREFIX": kafka.topic_prefix, "PATH": os.environ["PATH"]}
            for _ in range(service.get("deploy", {}).get("replicas", 1)):
                ports.append(free_port())
                places["9400"] = str(ports[-1])
                processes.start(*map(mapped, service["command"]), env=environment)
                checks.append(re.search(r"http://127.0.0.1:(\d+)([^']*)", mapped(service["healthcheck"]["test"][-1])))
        assert len(checks) == 6
        eventually(lambda: all(http_get(*check.groups())[0] == 200 for check in checks), "the health checks")
        alert = eventually(alertmanager.alerts, "an alert", patience_seconds=240)[0]
        assert "engine_stall" in alert["labels"].values()
        assert "chat-0" in alert["labels"]["pod"]
        assert alert["generatorURL"] == f"http://localhost:{console}/incidents/{alert['labels']['incident_id']}"
        page, token = URL(alert["generatorURL"]).path, services["console"]["environment"]["INFERWATCH_CONSOLE_TOKEN"]
        assert http_get(console, page)[0] == 401
        assert "Engine stalled" in http_get(console, page, Authorization=f"Bearer {token}")[1]

        exported = "".join(http_get(port, "/metrics")[1] for port in ports)
        used = (DEPLOY / "grafana/dashboard.json").read_text() + (DEPLOY / "prometheus/rules.yml").read_text()
        assert set(re.findall(r"inferwatch_\w+", used)) <= set(re.findall(r"# TYPE (\w+)", exported))


def test_the_image_is_built_from_what_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {*project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"], project["project"]["readme"]}
    links = (path for name in needed for path in (ROOT / name).rglob("*") if path.is_symlink())
    linked = {str(path.resolve().relative_to(ROOT.resolve())) for path in links}
    copied = re.findall(r"^COPY ([^-].*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.M)
    let_in = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    assert set(" ".join(copied).split()) == set(let_in) == needed | linked | {"pyproject.toml", "constraints.txt"}


def test_the_alert_rules_pass_their_tests():
    command = [program("promtool", "apt-get install prometheus"), "test", "rules", DEPLOY / "prometheus/rules_test.yml"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_prometheus_takes_the_dashboards_queries(tmp_path):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    with Prometheus(tmp_path) as prometheus:
        for query in (target["expr"] for panel in panels for target in panel["targets"]):
            assert http_get(prometheus.port, f"/api/v1/query?{urlencode({'query': query})}")[0] == 200, query


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with KubernetesServer(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.mark.parametrize(
    ("name", "commands"), [("watch", {"watch"}), ("kafka", {"scrape", "detect", "notify", "console"})]
)
def test_kubernetes_takes_the_manifests_under_its_restricted_policy(cluster, name, commands):
    cluster.create_namespace(name)
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/warn=restricted")
    applied = cluster.kubectl("apply", "-n", name, "-k", DEPLOY / "kubernetes" / name, "--warnings-as-errors", "-oyaml")
    objects = yaml.safe_load(applied.stdout)["items"]
    (config,) = (each for each in objects if each["kind"] == "ConfigMap")
    assert ConfigFile.model_validate(tomllib.loads(config["data"]["inferwatch.toml"])).discovery.is_on
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment"]
    assert {pod["containers"][0]["args"][0] for pod in pods} == commands
    for pod in pods:
        (container,) = pod["containers"]
        command, *options = container["args"]
        assert parsed(command, options)["listen"] == "0.0.0.0:9400"
        assert pod["automountServiceAccountToken"] == (command in ("watch", "scrape"))
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert config["metadata"]["name"] in json.dumps(pod["volumes"])


@pytest.mark.parametrize("name", ["watch", "kafka"])
def test_the_console_is_on_loopback_until_it_is_exposed_with_a_token(cluster, tmp_path, name):
    def consoles(objects):
        pods = [each["spec"]["template"] for each in objects if each["kind"] == "Deployment"]
        arguments = [pod["spec"]["containers"][0]["args"] for pod in pods]
        addresses = [parsed(command, options).get("address") for command, *options in arguments]
        return [(pod, address) for pod, address in zip(pods, addresses, strict=True) if address]

    folder = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes") / name
    plain = list(yaml.safe_load_all(cluster.kubectl("kustomize", folder).stdout))
    assert [address for _, address in consoles(plain)] == ["8080"]
    assert "Service" not in {each["kind"] for each in plain}

    listing = folder / "kustomization.yaml"
    listing.write_text(listing.read_text().replace("[../pod]", "[../pod, ../exposed-console]"))
    cluster.create_namespace(f"exposed-{name}")
    exposed = yaml.safe_load(cluster.kubectl("apply", "-n", f"exposed-{name}", "-k", folder, "-oyaml").stdout)["items"]
    ((pod, address),), (service,) = consoles(exposed), (each for each in exposed if each["kind"] == "Service")
    assert address == "0.0.0.0:8080"
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert "INFERWATCH_CONSOLE_TOKEN" in [each["name"] for each in pod["spec"]["containers"][0]["env"]]


def test_watch_keeps_its_state_on_a_volume_that_outlives_its_pod(cluster):
    objects = yaml.safe_load_all(cluster.kubectl("kustomize", DEPLOY / "kubernetes" / "watch").stdout)
    by_kind = {each["kind"]: each for each in objects}
    deployment = by_kind["Deployment"]["spec"]
    pod = deployment["template"]["spec"]
    (container,) = pod["containers"]
    folder = parsed("watch", container["args"][1:])["state_path"]
    (mount,) = (each for each in container["volumeMounts"] if Path(each["mountPath"]) == folder)
    (volume,) = (each for each in pod["volumes"] if each["name"] == mount["name"])
    assert volume["persistentVolumeClaim"]["claimName"] == by_kind["PersistentVolumeClaim"]["metadata"]["name"]
    assert not mount.get("readOnly")
    assert pod["securityContext"]["fsGroup"] == pod["securityContext"]["runAsGroup"]
    assert (deployment["replicas"], deployment["strategy"]["type"]) == (1, "Recreate")
