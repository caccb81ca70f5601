"""Against a real kube-apiserver, as the account and role that are shipped."""

import asyncio
import json
import shutil
import signal
import sys
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from detectors.incidents.findings import Target
from detectors.samples import GroupKey
from streams.discovery import kubernetes, kubernetes_access
from streams.discovery.finder import Discovery
from streams.discovery.pods import state_of
from streams.discovery.settings import DiscoverySettings, KubernetesSettings
from streams.errors import InputError
from streams.judging import encode_finding
from streams.kafka.topics import ensure_topics
from streams.scraping.grouping import GroupLabels
from streams.scraping.targets import ScrapeSettings
from tests.broker import free_port
from tests.kubernetes_server import ACCESS, KubernetesServer
from tests.processes import PATIENCE_SECONDS, eventually, metric, run
from tests.scenes import during, judge, pod, rounds_of
from tests.servers import serving, vllm_body
from tests.streams.discovery.pods import crashing, manifest, status
from tests.test_formats import DOCS
from tests.topics import ending_now, read_topic, write_records

BOT = DOCS / "examples" / "bot.py"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with KubernetesServer(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


class Namespace:
    def __init__(self, server):
        self.server, self.name = server, f"llm-{uuid.uuid4().hex[:8]}"
        self._pods = f"/api/v1/namespaces/{self.name}/pods"
        server.create_namespace(self.name)
        server.kubectl("apply", "--namespace", self.name, "-k", ACCESS)
        self.token = server.token_of(self.name)
        self.kubeconfig = server.write_kubeconfig(self.name, self.token, self.name)
        eventually(lambda: self.may("list"))

    def may(self, verb):
        review = {
            "user": f"system:serviceaccount:{self.name}:inferwatch",
            "resourceAttributes": {"namespace": self.name, "verb": verb, "resource": "pods"},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.server.request("POST", path, {"spec": review})["status"]["allowed"]

    def add(self, name, port=8000, state=None, **options):
        self.server.request("POST", self._pods, manifest(name, port, **options))
        self.report(name, status() if state is None else state)

    def report(self, name, state):
        pod = self.server.request("GET", f"{self._pods}/{name}")
        self.server.request("PUT", f"{self._pods}/{name}/status", pod | {"status": pod["status"] | state})

    def delete(self, name, grace_seconds=0):
        self.server.request("DELETE", f"{self._pods}/{name}?gracePeriodSeconds={grace_seconds}")


@pytest.fixture
def space(server, monkeypatch):
    """Also for the commands that a test starts, so that none can come upon another cluster."""
    created = Namespace(server)
    monkeypatch.setenv("KUBECONFIG", str(created.kubeconfig))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    return created


@asynccontextmanager
async def discovering(**keys):
    finder = Discovery(DiscoverySettings(kubernetes=KubernetesSettings(**keys)), ScrapeSettings(), GroupLabels())

    async def until(condition=lambda _: True):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition(found := {target.name: target for target in finder.targets()}):
            assert time.monotonic() < deadline, found
            await asyncio.sleep(0.02)
        return found

    await finder.start()
    try:
        yield until
    finally:
        await finder.stop()


def first_look(**keys):
    async def look():
        async with discovering(**keys) as until:
            return await until()

    return asyncio.run(look())


def troubles(found):
    return [target.problem for target in found.values() if target.kind == "other"]


def test_pods_added_unready_replaced_evicted_and_deleted(space, monkeypatch):
    monkeypatch.setattr(kubernetes, "WATCH_SECONDS", 1)

    async def story():
        async with discovering(selector="app=vllm") as until:
            assert [problem.kind for problem in troubles(await until())] == ["no_targets"]
            space.add("web", labels={"app": "web"})
            space.add("chat-0", state={})
            found = await until(lambda found: "chat-0" in found)
            assert (list(found), found["chat-0"].problem.detail) == (["chat-0"], "it has no IP address yet")

            space.report("chat-0", status())
            first = (await until(lambda found: found["chat-0"].listing.state.ready))["chat-0"]
            assert str(first.url) == "http://127.0.0.1:8000/metrics"
            assert [first.labels[name] for name in ("namespace", "role", "node")] == [space.name, "decode", "gpu-1"]

            await asyncio.sleep(1.5)  # Past the end of the first watch.
            space.report("chat-0", status(ready=False, restarts=2))
            found = await until(lambda found: not found["chat-0"].listing.state.ready)
            assert (found["chat-0"].listing.state.restarts, troubles(found)) == (2, [])

            space.delete("chat-0", grace_seconds=600)
            await until(lambda found: found["chat-0"].listing.terminating)
            space.delete("chat-0")
            space.add("chat-0", state=status(address="::1"))
            found = await until(lambda found: "chat-0" in found and found["chat-0"].url.host == "::1")
            assert found["chat-0"].listing.state.uid != first.listing.state.uid
            assert not found["chat-0"].listing.terminating

            space.add("chat-1")
            space.report("chat-0", {"phase": "Failed", "reason": "Evicted"})
            await until(lambda found: list(found) == ["chat-1"])
            space.delete("chat-1")
            await until(troubles)

    asyncio.run(story())


def test_a_pods_ranks_are_one_target_and_its_headless_worker_none(space):
    for name, index, arguments in (("wide-0", "0", []), ("wide-0-1", "1", ["vllm serve --headless"])):
        pod = manifest(name, labels={"llm-d.ai/role": "decode", "leaderworkerset.sigs.k8s.io/worker-index": index})
        ports = [{"name": f"rank{rank}", "containerPort": 8200 + rank} for rank in range(3)]
        pod["spec"]["containers"][0] |= {"ports": ports, "args": arguments}
        space.server.request("POST", f"/api/v1/namespaces/{space.name}/pods", pod)
        space.report(name, status())
    found = first_look()
    assert {name: [url.port for url in target.urls] for name, target in found.items()} == {"wide-0": [8200, 8201, 8202]}


def test_the_targets_outlast_a_restart_of_the_api_server(space):
    space.add("chat-0")

    async def story():
        async with discovering() as until:
            space.server.stop()
            try:
                found = await until(troubles)
                assert "chat-0" in found
                assert "keeping its last 1 target" in troubles(found)[0].detail
                with pytest.raises(InputError, match="connection refused"):
                    await asyncio.to_thread(first_look)
            finally:
                space.server.start()
            space.delete("chat-0")
            space.add("chat-1")
            await until(lambda found: list(found) == ["chat-1"])

    asyncio.run(story())


def test_pages_and_an_expired_watch(space, monkeypatch):
    monkeypatch.setattr(kubernetes, "PAGE_PODS", 2)
    for number in range(5):
        space.add(f"chat-{number}")
    read_pages, lists = kubernetes.KubernetesSource._read_pages, []

    async def with_an_old_version_at_first(source):
        found, version = await read_pages(source)
        lists.append(version)
        return found, "1" if len(lists) == 1 else version

    monkeypatch.setattr(kubernetes.KubernetesSource, "_read_pages", with_an_old_version_at_first)

    async def story():
        async with discovering() as until:
            assert len(await until()) == 5
            await until(lambda found: len(lists) == 2 or troubles(found))
            space.delete("chat-0")
            assert troubles(await until(lambda found: "chat-0" not in found)) == []

    asyncio.run(story())


def test_the_credentials_of_a_pod(space, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(space.token)
    (tmp_path / "namespace").write_text(space.name)
    shutil.copy(space.server.certificates.ca, tmp_path / "ca.crt")
    monkeypatch.setattr(kubernetes_access, "ACCOUNT_FOLDER", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(space.server.port))
    monkeypatch.delenv("KUBECONFIG")
    space.add("chat-0")
    space.add("web", labels={}, state={"phase": "Succeeded"})
    assert list(first_look()) == ["chat-0"]


def test_a_login_plugin_and_the_first_of_two_kubeconfigs(space, monkeypatch, tmp_path):
    content = json.loads(space.kubeconfig.read_text())
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": space.token}})
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({answer!r})"]}
    content["users"][0]["user"] = {"exec": plugin}
    (tmp_path / "first").write_text(json.dumps(content))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'first'}:{space.server.admin_kubeconfig}")
    space.add("chat-0")
    assert list(first_look()) == ["chat-0"]
    assert "chat-0" in first_look(context="admin", namespaces=["*"])


def test_what_is_refused_at_the_start(space, tmp_path):
    def refusal(**keys):
        with pytest.raises(InputError) as raised:
            first_look(**keys)
        assert "s3cret" not in str(raised.value)
        return str(raised.value)

    assert "may not list pods in namespace default; bind it to a Role" in refusal(namespaces=[space.name, "default"])
    assert "ClusterRole" in refusal(namespaces=["*"])
    assert "the selector is not valid" in refusal(selector="app in vllm")
    assert "does not accept the credentials" in refusal(kubeconfig=space.server.write_kubeconfig("bad", "s3cret"))
    assert "has no context prod" in refusal(context="prod")
    (tmp_path / "broken").write_text("users: [token: s3cret")
    assert "not a valid kubeconfig" in refusal(kubeconfig=tmp_path / "broken")
    assert not any(map(space.may, ["get", "create", "delete"]))
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{space.name}/roles/inferwatch"
    space.server.request("PATCH", role, {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]})
    eventually(lambda: not space.may("watch"))
    assert "may not watch pods" in refusal()


def test_check_does_not_take_no_pods_for_health(space):
    done = run("check", "--selector", "app=typo", "--interval", 0.1)
    assert done.returncode == 2
    assert f"pods with app=typo in namespace {space.name}: nothing matches" in done.stdout


def test_a_pod_with_an_ipv6_address_is_scraped(space, processes):
    port = free_port()
    with serving(lambda _: vllm_body(), is_ipv6=True) as address:
        space.add("chat-0", int(address.rpartition(":")[2]), status(address="::1"))
        processes.start("watch", "--namespace", space.name, "--interval", 0.2, "--listen", port)
        eventually(lambda: metric(port, "inferwatch_scrapes_total"))
        assert metric(port, "inferwatch_scrape_errors_total") == 0
        eventually(lambda: metric(port, "inferwatch_target_up") == 1)


def events_in(lines):
    found = [json.loads(line)["data"] for line in lines]
    return [(data["rule"], data["resolution"] or data["status"], data["pod"], data["group"]["model"]) for data in found]


def test_watch_sees_a_crash_loop_and_so_does_a_raw_recording(space, processes, tmp_path):
    config, recording = tmp_path / "inferwatch.toml", tmp_path / "raw.jsonl"
    config.write_text("[scrape]\ninterval_seconds = 0.2\n")
    loop = ("restart_loop", "firing", "chat-1", "org/chat")
    with serving(lambda _: vllm_body(0, model="org/chat")) as address:
        space.add("chat-0", int(address.rpartition(":")[2]))
        space.add("chat-1", free_port(), crashing(7))
        watch = processes.start("watch", "--namespace", space.name, "--config", config, "--json")
        recorder = processes.start("record", "--namespace", space.name, "--config", config, "--raw", "-o", recording)
        eventually(lambda: watch.output)
        recorder.wait_for_log("cannot be monitored")
        assert recorder.stop() == 0
        config.write_text(f'[[targets]]\nurl = "127.0.0.1:{free_port()}"\n')
        watch.popen.send_signal(signal.SIGHUP)
        watch.wait_for_log("now scraping 3 target(s)")
        space.delete("chat-1")
        eventually(lambda: "resolved" in watch.output)
        assert watch.stop() == 0
    assert events_in(watch.output.splitlines()) == [loop, ("restart_loop", "removed", "chat-1", "org/chat")]
    assert "CrashLoopBackOff, last exit OOMKilled" in watch.output
    assert events_in(run("replay", recording, "--json").stdout.splitlines()) == [loop]
    assert space.token not in watch.log
    assert "Traceback" not in watch.log + recorder.log


def test_a_failed_start_and_a_differing_argument_reach_the_finding(space, processes, tmp_path):
    config, recording = tmp_path / "inferwatch.toml", tmp_path / "raw.jsonl"
    config.write_text("[scrape]\ninterval_seconds = 0.2\n")
    with serving(lambda _: vllm_body(0, model="org/chat")) as address:
        port, keys = int(address.rpartition(":")[2]), ("918273645546", "546372819918")
        space.add("chat-0", port, args=["--api-key", keys[0], "--port", str(port), "--cpu-offload-gb", "4"])
        space.add("chat-1", free_port(), crashing(7), args=["--api-key", keys[1], "--cpu-offload-gb=64"])
        watch = processes.start("watch", "--namespace", space.name, "--config", config, "--json")
        recorder = processes.start("record", "--namespace", space.name, "--config", config, "--raw", "-o", recording)
        eventually(lambda: watch.output)
        recorder.wait_for_log("cannot be monitored")
        assert (recorder.stop(), watch.stop()) == (0, 0)
    for output in (watch.output, run("replay", recording, "--json").stdout):
        data = json.loads(output.splitlines()[0])["data"]
        assert data["summary"].endswith(
            "OOMKilled with code 137; chat-1 has --cpu-offload-gb 64; its peers have --cpu-offload-gb 4"
        )
        assert "memory limit" in data["recommendations"][0]
    assert not any(key in watch.output + watch.log + recording.read_text() for key in keys)


def test_a_restarted_scraper_ends_the_incidents_of_its_own_deleted_pods(space, processes, kafka):
    def events():
        return events_in(record.value for record in read_topic(kafka, kafka.alerts_topic))

    def scraper(selector):
        return processes.start_on(kafka, "scrape", "--selector", selector, "--interval", 0.2)

    for name in ("chat", "code"):
        space.add(f"{name}-0", free_port(), crashing(7), labels={"llm-d.ai/model": name})
    processes.start_on(kafka, "detect")
    first = scraper("llm-d.ai/model=chat")
    scraper("llm-d.ai/model=code")
    eventually(lambda: len(events()) >= 2)
    first.stop(signal.SIGKILL)
    space.delete("chat-0")
    scraper("llm-d.ai/model=chat").wait_for_log("1 pod(s) have gone since the last run")
    eventually(lambda: ("restart_loop", "removed", "chat-0", "chat") in events())
    assert ("restart_loop", "removed", "code-0", "code") not in events()


@pytest.mark.parametrize(
    ("hung", "flags", "said", "evicted"),
    [(1, ["--evict"], "evicted", ["chat-0"]), (1, [], "would evict", []), (3, ["--evict"], None, [])],
    ids=["one of three", "a dry run", "all three"],
)
def test_the_example_bot_evicts_what_is_safe(space, kafka, processes, monkeypatch, hung, flags, said, evicted):
    def listed():
        return space.server.request("GET", f"/api/v1/namespaces/{space.name}/pods")["items"]

    for number in range(3):
        space.add(f"chat-{number}")
    states = {each["metadata"]["name"]: state_of(each) for each in listed()}
    pods = [pod(pace=during(50, 999, 0, 1) if number < hung else 1) for number in range(3)]
    rounds = ending_now(rounds_of(pods, 200, group=GroupKey("chat", space.name)))
    for sample in (sample for round_ in rounds for sample in round_.pods):
        sample.state = states[sample.pod]
    # A stall of a pod that has since been replaced, and whose successor has its name.
    stale = judge(
        ending_now(rounds_of([pod(), pod(pace=during(50, 999, 0, 1))], 200, group=GroupKey("other", space.name)))
    )[-1]
    ensure_topics(kafka, [kafka.alerts_topic, kafka.open_topic])
    monkeypatch.setenv("KUBECONFIG", str(space.server.admin_kubeconfig))
    bot = processes.start(kafka.brokers[0], kafka.topic_prefix, *flags, program=[sys.executable, BOT])
    eventually(lambda: "following" in bot.output)
    where = ("--brokers", kafka.brokers[0], "--topic-prefix", kafka.topic_prefix)
    silence = run(
        "silence", "add", "--pod", "chat-0", "--model", "chat", "--for", "1h", "--reason", "debugging", *where
    )
    events = [replace(stale, target=Target("another-uid", None, None, None)), *judge(rounds)]
    write_records(kafka, kafka.alerts_topic, list(map(encode_finding, events)))
    eventually(lambda: "refused 'chat-1' Conflict" in bot.output and bot.output.count("critical") == 2)
    if said:
        eventually(lambda: "silenced 'chat-0'" in bot.output)
        assert "evict" not in bot.output
        run("silence", "end", silence.stdout.split()[0], *where)
        eventually(lambda: f"{said} 'chat-0'" in bot.output)
    assert [each["metadata"]["name"] for each in listed() if "deletionTimestamp" in each["metadata"]] == evicted
    assert bot.output.count("evict") == bool(said)
