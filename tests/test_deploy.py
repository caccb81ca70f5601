"""The files that deploy inferwatch. No Docker engine or kubelet is needed, and none is tested."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from yarl import URL

from inferwatch.cli import cli
from inferwatch.config import ConfigFile
from tests.alertmanager_server import Alertmanager
from tests.broker import free_port
from tests.chart import CHART, container_of, helm, of_kind
from tests.conftest import program
from tests.kubernetes_server import KubernetesServer
from tests.processes import Processes, eventually, http_get
from tests.prometheus_server import Prometheus
from tests.streams.discovery.pods import manifest, status

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
TOKEN = "the-token-in-the-secret"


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


def create_restricted_namespace(cluster, name):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("warn", "enforce")}
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})


def names_of(objects):
    """A generated ConfigMap's name changes with its content."""
    return {(each["kind"], each["metadata"]["name"]) for each in objects if each["kind"] != "ConfigMap"}


@pytest.mark.parametrize(
    ("name", "commands"), [("watch", {"watch"}), ("kafka", {"scrape", "detect", "notify", "console"})]
)
def test_the_manifests_apply_over_the_first_releases_under_the_restricted_policy(cluster, name, commands):
    create_restricted_namespace(cluster, name)
    released = cluster.kubectl("apply", "-n", name, "-f", ROOT / f"tests/data/manifests/{name}.yaml", "-oyaml")
    applied = cluster.kubectl("apply", "-n", name, "-k", DEPLOY / "kubernetes" / name, "--warnings-as-errors", "-oyaml")
    objects = yaml.safe_load(applied.stdout)["items"]
    assert names_of(objects) == names_of(yaml.safe_load(released.stdout)["items"])
    (config,) = (each for each in objects if each["kind"] == "ConfigMap")
    assert ConfigFile.model_validate(tomllib.loads(config["data"]["inferwatch.toml"])).discovery.is_on
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment"]
    assert {pod["containers"][0]["args"][0] for pod in pods} == commands
    for pod in pods:
        (container,) = pod["containers"]
        command, *options = container["args"]
        assert parsed(command, options)["listen"] == "[::]:9400"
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
    assert address == "[::]:8080"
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


def install(cluster, namespace, values, *flags):
    own = [f"--kubeconfig={cluster.admin_kubeconfig}", f"--namespace={namespace}"]
    done = helm("install", "inferwatch", CHART, *own, *flags, values=values)
    assert done.returncode == 0, done.stderr
    assert "PodSecurity" not in done.stderr
    return json.loads(cluster.kubectl("get", "deployments,configmaps", "-n", namespace, "-ojson").stdout)["items"]


def test_helm_takes_over_what_kustomize_has_applied(cluster):
    create_restricted_namespace(cluster, "moved")
    applied = cluster.kubectl("apply", "-n", "moved", "-k", DEPLOY / "kubernetes/watch", "-oyaml")
    (before,) = of_kind("Deployment", yaml.safe_load(applied.stdout)["items"])
    (after,) = of_kind("Deployment", install(cluster, "moved", {}, "--take-ownership", "--server-side=false"))
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    volumes = {each["name"]: each for each in after["spec"]["template"]["spec"]["volumes"]}
    assert volumes["state"] in before["spec"]["template"]["spec"]["volumes"]
    assert volumes["config"]["configMap"]["name"] == "inferwatch"


def replaced(text, places):
    return re.sub("|".join(map(re.escape, places)), lambda match: places[match[0]], text)


def install_beside_the_fleet(cluster, layout, fleet_port, kafka, alertmanager):
    """Installs a layout in a namespace whose model servers are the simulated pods, and gives its objects."""
    namespace = f"helm-{layout}"
    cluster.create_namespace(namespace)
    for name in ("chat-0", "chat-1", "chat-2"):
        pod, pods = manifest(name, fleet_port), f"/api/v1/namespaces/{namespace}/pods"
        pod["metadata"]["annotations"] = {"prometheus.io/path": f"/{name}/metrics"}
        created = cluster.request("POST", pods, pod)
        cluster.request("PUT", f"{pods}/{name}/status", created | {"status": created["status"] | status()})
    labels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("warn", "enforce"))
    cluster.kubectl("label", "namespace", namespace, *labels)
    config = {"notifiers": {"pager": {"kind": "alertmanager", "url_file": "/run/secrets/inferwatch/pager-url"}}}
    config |= {"kafka": {"brokers": [kafka], "topic_prefix": f"helm-{uuid.uuid4().hex[:8]}", "partitions": 2}}
    values = {"layout": layout, "config": config, "existingSecret": "mine"}
    objects = install(cluster, namespace, values | {"ingress": {"enabled": True, "host": f"{layout}.example"}})
    return namespace, objects, {"pager-url": alertmanager.url, "console-token": TOKEN}


def start_as_a_kubelet_would(cluster, namespace, objects, secret, processes, folder):
    """Starts one pod of each Deployment. Only addresses and mounts are mapped. Gives its probes and the console."""
    probes, console = [], free_port()
    for deployment in of_kind("Deployment", objects):
        template, container, port = deployment["spec"]["template"], container_of(deployment), free_port()
        pod, root = template["spec"], folder / namespace / deployment["metadata"]["name"]
        # A Deployment that breaks the standard gets only a warning, and its pods are refused.
        body = {"metadata": {"name": "admitted"}, "spec": pod}
        cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body)
        places = {each["mountPath"]: str(root / each["name"]) for each in container["volumeMounts"]}
        places |= {"[::]:9400": f"127.0.0.1:{port}", "[::]:8080": f"127.0.0.1:{console}"}
        for volume in pod["volumes"]:
            (root / volume["name"]).mkdir(parents=True)
            files = secret if volume.get("secret", {}).get("secretName") == "mine" else {}
            for each in of_kind("ConfigMap", objects):
                if volume.get("configMap", {}).get("name") == each["metadata"]["name"]:
                    files = each["data"]
            for name, text in files.items():
                (root / volume["name"] / name).write_text(replaced(text, places))
        keys = {each["name"]: each["valueFrom"]["secretKeyRef"]["key"] for each in container["env"]}
        environment = {name: secret[key] for name, key in keys.items() if key in secret}
        environment["KUBECONFIG"] = str(root / "no-account")
        if pod["automountServiceAccountToken"]:
            token = cluster.token_of(namespace, pod["serviceAccountName"])
            environment["KUBECONFIG"] = str(cluster.write_kubeconfig(namespace, token, namespace))
        processes.start(*(replaced(each, places) for each in container["args"]), env=environment)
        probes += [(port, container[f"{kind}Probe"]["httpGet"]["path"]) for kind in ("liveness", "readiness")]
    return SimpleNamespace(probes=probes, console=console, namespace=namespace)


def start_as_compose_would(services, places, topic_prefix, processes, folder):
    """Commands, config files and health checks are the compose file's own. Only addresses and mounts are mapped."""
    probes, console = [], free_port()
    places = places | {"0.0.0.0:8080": f"127.0.0.1:{console}", "localhost:8080": f"localhost:{console}"}
    for name, service in ((name, service) for name, service in services.items() if "build" in service):
        for mount in service.get("volumes", []):
            places[mount["target"]] = str(folder / f"{name}.toml")
            (folder / f"{name}.toml").write_text(replaced(Path(mount["source"]).read_text(), places))
        environment = {key: replaced(value, places) for key, value in service.get("environment", {}).items()}
        environment |= {"INFERWATCH_TOPIC_PREFIX": topic_prefix, "PATH": os.environ["PATH"]}
        for _ in range(service.get("deploy", {}).get("replicas", 1)):
            places["9400"] = str(free_port())
            processes.start(*(replaced(each, places) for each in service["command"]), env=environment)
            check = replaced(service["healthcheck"]["test"][-1], places)
            probes.append(re.search(r"http://127.0.0.1:(\d+)([^']*)", check).groups())
    return SimpleNamespace(probes=probes, console=console, namespace=None)


@pytest.fixture(scope="module")
def stacks(broker, cluster, tmp_path_factory):
    """Compose and both layouts of the chart watch one simulated fleet, so that its fault is waited for only once."""
    folder, services, port = tmp_path_factory.mktemp("stacks"), compose_services(), free_port()
    config_file = services["alertmanager"]["volumes"][0]["source"]
    with Alertmanager(folder, config_file=config_file) as alertmanager, Processes(folder) as processes:
        installed = {
            layout: install_beside_the_fleet(cluster, layout, port, broker.address, alertmanager)
            for layout in ("watch", "kafka")
        }
        places = {"kafka:19092": broker.address, "http://alertmanager:9093": alertmanager.url}
        places |= {f"{host}:8000": f"127.0.0.1:{port}" for host in ("fleet", "0.0.0.0", "127.0.0.1")}
        started = {"compose": start_as_compose_would(services, places, "compose", processes, folder)}
        for layout, each in installed.items():
            started[layout] = start_as_a_kubelet_would(cluster, *each, processes, folder)

        def paged(name):
            """The stack, once its probes pass and Alertmanager has its page."""
            stack = started[name]

            def are_probes_passing():
                assert [each.log for each in processes.started if each.popen.poll() is not None] == []
                return all(http_get(*probe)[0] == 200 for probe in stack.probes)

            def pages():
                stalls = (each for each in alertmanager.alerts() if "engine_stall" in each["labels"].values())
                return [each for each in stalls if each["labels"].get("namespace") == stack.namespace]

            eventually(are_probes_passing, "the probes")
            return stack, eventually(pages, "a page", patience_seconds=240)[0]

        yield paged


def test_the_compose_services_bring_a_finding_to_alertmanager(stacks):
    stack, alert = stacks("compose")
    assert len(stack.probes) == 6
    assert "chat-0" in alert["labels"]["pod"]
    assert alert["generatorURL"] == f"http://localhost:{stack.console}/incidents/{alert['labels']['incident_id']}"
    page, token = (
        URL(alert["generatorURL"]).path,
        compose_services()["console"]["environment"]["INFERWATCH_CONSOLE_TOKEN"],
    )
    assert http_get(stack.console, page)[0] == 401
    assert "Engine stalled" in http_get(stack.console, page, Authorization=f"Bearer {token}")[1]

    exported = "".join(http_get(port, "/metrics")[1] for port, _ in stack.probes)
    used = (DEPLOY / "grafana/dashboard.json").read_text() + (DEPLOY / "prometheus/rules.yml").read_text()
    used += (CHART / "templates/scaledobjects.yaml").read_text()
    assert set(re.findall(r"inferwatch_\w+", used)) <= set(re.findall(r"# TYPE (\w+)", exported))


@pytest.mark.parametrize("layout", ["watch", "kafka"])
def test_each_layout_of_the_chart_brings_a_finding_to_alertmanager(stacks, layout):
    stack, alert = stacks(layout)
    assert alert["labels"]["pod"] == "chat-0"
    page = f"/incidents/{alert['labels']['incident_id']}"
    assert alert["generatorURL"] == f"http://{layout}.example{page}"
    for host in (f"{layout}.example", f"inferwatch-console.{stack.namespace}:8080"):
        assert http_get(stack.console, page, Host=host)[0] == 401
        eventually(
            lambda host=host: (
                "Engine stalled" in http_get(stack.console, page, Host=host, Authorization=f"Bearer {TOKEN}")[1]
            )
        )
