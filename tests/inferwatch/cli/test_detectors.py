"""The user's detectors through the commands: how they are found, what is refused, and the example in the docs."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

import inferwatch
from inferwatch.config import import_detectors, load_config
from streams.detect import checkpoints
from streams.errors import InputError
from streams.judging import encode_finding
from tests import own_detectors
from tests.broker import free_port
from tests.processes import eventually, http_get, run
from tests.scenes import during, judge, pod, rounds_of
from tests.servers import serving, vllm_body
from tests.topics import publish, read_topic, wait_for_alerts

DOCS = Path(__file__).parents[3] / "docs"
SOURCE = Path(own_detectors.__file__).read_text()
HOG = '[detectors.hog]\nuse = "my_rules:Hog"\nmetrics = ["my_gauge"]\nfor_seconds = 0\noptions.key = "my_gauge"\n'


@pytest.fixture(autouse=True)
def _forget_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("my_rules", None)


def configured(folder, text=HOG, source=SOURCE):
    if source is not None:
        (folder / "my_rules.py").write_text(source)
    (path := folder / "inferwatch.toml").write_text(text)
    return path


def recorded(folder):
    body = vllm_body(0) + 'my_gauge{card="0"} 2\nmy_gauge{card="1"} 9\n'
    lines = (json.dumps({"ts": 1e9 + second, "pod": "a", "status": 200, "body": body}) for second in range(0, 90, 5))
    (path := folder / "scrapes.jsonl").write_text("\n".join(lines))
    return path


@pytest.mark.parametrize(
    ("text", "source", "message"),
    [
        (HOG, None, "detectors.hog.use: there is no module my_rules; install it, or add its folder to PYTHONPATH"),
        (HOG, "import absent", "importing my_rules raised ModuleNotFoundError: No module named 'absent'"),
        (HOG, "def", "importing my_rules raised SyntaxError"),
        (HOG, "raise SystemExit", "importing my_rules raised SystemExit"),
        (HOG, "", "the module my_rules has no class Hog"),
        (HOG, "Hog = 1", "my_rules:Hog is not a class"),
        (HOG, "class Hog: pass", "my_rules:Hog has no method judge(time, pods)"),
        (HOG, "class Hog: judge = get_state = print", "must have both get_state and set_state, or neither"),
        (f"{HOG}options.limt = 1", SOURCE, "hog.options: they do not fit my_rules:Hog: got an unexpected keyword"),
        (f"{HOG}[models.a.rules.hog]\noptions.limt = 1", SOURCE, "models.a.rules.hog.options: they do not fit"),
        (HOG, SOURCE.replace("limit=5", "limit"), "missing a required argument: 'limit'"),
        (HOG.replace(":", "."), SOURCE, 'detectors.hog.use: name a module and a class in it, such as "my_rules:Hog"'),
        (HOG.replace("hog", "engine_stall"), SOURCE, "that is a built-in rule's name"),
        (f'{HOG}[thresholds.hog]\nmetric = "m"\nabove = 1', SOURCE, "a threshold has that name too"),
        (f"{HOG}[rules.hog]", SOURCE, "a detector is set under detectors.hog"),
    ],
    ids=range(15),
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, text, source, message):
    with pytest.raises(InputError) as refusal:
        import_detectors(load_config(configured(tmp_path, text, source)).rules)
    assert message in str(refusal.value)


def test_the_configs_folder_hides_no_installed_module(tmp_path):
    (installed := tmp_path / "installed").mkdir()
    (installed / "my_rules.py").write_text(SOURCE)
    sys.path.append(str(installed))
    import_detectors(load_config(configured(tmp_path, source="raise SystemExit")).rules)
    assert str(tmp_path) not in sys.path


def test_the_text_of_the_settings_is_the_same_for_every_worker(tmp_path):
    (other := tmp_path / "other").mkdir()
    first, second = (load_config(configured(folder)).rules for folder in (tmp_path, other))
    import_detectors(first)
    assert repr(first) == repr(second) != repr(load_config(configured(other, f"{HOG}options.limit = 1")).rules)


@pytest.mark.parametrize("command", ["watch", "check", "detect", "replay", "review"])
def test_a_command_that_judges_needs_the_module(tmp_path, command):
    files = [recorded(tmp_path)] if command in ("replay", "review") else []
    result = run(command, *files, "--config", configured(tmp_path, source=None))
    assert (result.returncode, "there is no module my_rules" in result.stderr) == (2, True)


def test_the_other_services_do_not(kafka, processes, tmp_path):
    with serving(lambda _: vllm_body(0) + "my_gauge 9\n") as address:
        hook = (
            f'[notifiers.hook]\nkind = "webhook"\nsecret = "{"c2Vj" * 10}"\nurl = "http://{address}"\nrules = ["hog"]'
        )
        config, ports = configured(tmp_path, HOG + hook, None), [free_port() for _ in range(3)]
        commands = [("scrape", address, "--interval", 0.3), ("notify",), ("console", "--console", free_port())]
        for command, port in zip(commands, ports, strict=True):
            processes.start_on(kafka, *command, "--config", config, "--listen", port)
        eventually(lambda: all(http_get(port, "/healthz")[0] for port in ports))
        assert eventually(lambda: read_topic(kafka, kafka.samples_topic))[0].value.count(b"series:my_gauge") == 1


def test_a_replay_judges_a_metric_and_draws_it(tmp_path):
    config, recording, report = configured(tmp_path), recorded(tmp_path), tmp_path / "report.html"
    [event] = inferwatch.replay(recording, config=config)
    assert (event["data"]["rule"], event["data"]["summary"]) == ("hog", "a has 9")
    assert run("replay", recording, "--config", config, "--report", report).returncode == 0
    assert "my_gauge" in report.read_text()


def test_a_replay_with_a_broken_detector_exits_3(tmp_path):
    config = configured(tmp_path, source=SOURCE.replace("return {pod: f", "return 1 or {pod: f"))
    result = run("replay", recorded(tmp_path), "--config", config)
    assert result.returncode == 3
    assert "the detector hog has failed (judge returned a value of type int" in result.stdout


def test_watch_takes_up_a_detector_and_refuses_a_wrong_one(processes, tmp_path):
    config = configured(tmp_path, "[rules]", None)

    def hang_up(text, logged):
        configured(tmp_path, text)
        watch.popen.send_signal(signal.SIGHUP)
        watch.wait_for_log(logged)

    with serving(lambda _: vllm_body(0) + "my_gauge 9\n") as address:
        watch = processes.start("watch", address, "--json", "--interval", 0.2, "--config", config)
        watch.wait_for_log("watching")
        hang_up(HOG, "took up: detectors.hog\n")
        eventually(lambda: '"rule":"hog"' in watch.output)
        hang_up(HOG.replace(":Hog", ":Pig"), "keeping the config as it is")
        hang_up("[rules]", "now scraping")
        eventually(lambda: '"resolution":"superseded"' in watch.output)
    assert "the module my_rules has no class Pig" in watch.log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("simulated", "expected"),
    [(["--fault", "slow-pod"], [("chat-0", "firing"), ("chat-0", "resolved")]), ([], [])],
)
def test_the_example_finds_a_slow_pod_and_nothing_else(tmp_path, simulated, expected):
    recording, config = tmp_path / "run.jsonl", DOCS / "examples" / "slow_tokens.toml"
    assert run("simulate", *simulated, "--output", recording).returncode == 0
    found = [event["data"] for event in inferwatch.replay(recording, config=config)]
    assert [(each["pod"], each["status"]) for each in found if each["rule"] == "slow_tokens"] == expected
    assert "detector_error" not in [each["cause"] for each in found]


@pytest.mark.slow
def test_the_example_goes_on_from_its_state():
    sys.path.append(str(DOCS / "examples"))
    from slow_tokens import CheckpointedSlowTokens

    def pods(seconds, tokens):
        return {"a": {"token_gap_seconds_sum": seconds, "token_gap_seconds_count": tokens}}

    first, second = CheckpointedSlowTokens(), CheckpointedSlowTokens()
    for n in range(120):
        first.judge(n, pods(3 * n + n % 2 / 10, 100 * n))
    second.set_state(json.loads(json.dumps(first.get_state())))
    assert second.judge(120, pods(0, 0)) == {}
    assert second.judge(121, pods(9, 100)) == {"a": "a has an unusual inter-token latency of 0.090 s"}


def test_the_docs_show_the_example_that_is_tested():
    page = (DOCS / "detectors.md").read_text()
    for name in ("slow_tokens.py", "slow_tokens.toml"):
        assert all(part in page for part in (DOCS / "examples" / name).read_text().split("\n\n\n"))


def installed_package(folder):
    """Builds a wheel of the detectors, installs it offline, and returns the folder that it is in."""
    files = {
        "my_rules/__init__.py": SOURCE,
        "my_rules-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: my-rules\nVersion: 1.0\n",
        "my_rules-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["my_rules-1.0.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(wheel := folder / "my_rules-1.0-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    options = ("--offline", "--no-cache", "--python", sys.executable, "--target", site := folder / "site")
    subprocess.run([find_uv_bin(), "pip", "install", *options, wheel], check=True)
    return site


def test_an_installed_detector_keeps_its_incident_and_its_state_through_kill_9(kafka, processes, tmp_path):
    table = {"use": "tests.own_detectors:CheckpointedAboveFirst", "for_seconds": 20}
    rounds = rounds_of([pod(running=during(60, 200, 20, 8))], 300)
    unbroken = [encode_finding(each) for each in judge(rounds, load_config({"detectors": {"hog": table}}).rules)]
    config = configured(tmp_path, '[detectors.hog]\nuse = "my_rules:CheckpointedAboveFirst"\nfor_seconds = 20', None)
    paths = [str(installed_package(tmp_path)), *filter(None, [os.environ.get("PYTHONPATH")])]

    def start_worker():
        return processes.start_on(kafka, "detect", "--config", config, env=os.environ | {"PYTHONPATH": ":".join(paths)})

    def is_saved():
        stored = {record.key: record.value for record in read_topic(kafka, kafka.checkpoints_topic)}
        stored = {key: value for key, value in stored.items() if value}
        saved = (checkpoints.load_newest(number, stored) for number in range(kafka.partitions))
        return any(any(group.incidents.announced()) for each in saved if each for group in each.groups)

    worker = start_worker()
    publish(kafka, rounds[:20])
    eventually(is_saved, "a checkpoint with the incident")
    worker.stop(signal.SIGKILL)
    publish(kafka, rounds[20:])
    worker = start_worker()
    # Without its state the detector would take 20 requests for normal, and the incident would end 100 s early.
    assert wait_for_alerts(kafka, 2) == unbroken
    assert "settings have changed" not in worker.log
