"""The product as users install it: from its wheel, without our constraints, at both ends of the allowed versions."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.broker import free_port
from tests.browser import opened_page
from tests.charts import drag_across, drawn_plot
from tests.inferwatch.test_mcp import converse, use_every_tool
from tests.processes import eventually, http_get, metric
from tests.truth import DATA

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["mcp"]]


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, broker):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--installer", "uv", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["highest", "lowest-direct"])
def installed(request, tmp_path_factory, wheel):
    """The command. Our requirements are named beside the wheel, because uv lowers only those that it is given."""
    folder = tmp_path_factory.mktemp(request.param)
    call(find_uv_bin(), "venv", "--python", sys.executable, folder)
    install = (find_uv_bin(), "pip", "install", "--python", folder, "--resolution", request.param)
    call(*install, wheel, *REQUIREMENTS, cwd=folder)
    return folder / "bin" / "inferwatch"


@pytest.fixture(autouse=True)
def _away_from_the_checkout(monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("requirement", [*map(Requirement, REQUIREMENTS)], ids=lambda each: each.name)
def test_no_range_goes_beyond_the_release_that_is_tested(requirement):
    bounds = {each.operator: Version(each.version) for each in requirement.specifier}
    assert bounds.keys() == {">=", "<"}
    assert bounds[">="].major > 0 or bounds["<"].major == 0


def test_it_finds_faults_that_need_a_learned_baseline(installed):
    recording = DATA / "recordings" / "drift-a.scrapes.jsonl.xz"
    assert "prefix_cache_drop" in call(installed, "replay", recording, "--report", "report.html")
    with opened_page(offline=True) as page:
        page.goto(Path("report.html").resolve().as_uri())
        plot, before = drawn_plot(page), page.inner_text("output")
        drag_across(page, plot, 0.4, 0.6)
        expect(page.locator("output").first).not_to_have_text(before)
        assert page.complaints == []
    call(installed, "test", recording.with_name("drift-a.truth.json"))


def test_it_runs_the_demo(installed):
    assert "3 incidents found, 3 resolved" in call(installed, "demo")


def test_it_answers_an_assistant(installed):
    recording = DATA / "recordings" / "stall-a.scrapes.jsonl.xz"
    assert converse(use_every_tool, recording, command=[installed])["pod"] == "chat-1"


def test_each_service_starts_and_does_its_work(installed, kafka, processes):
    pods, console, watched = free_port(), free_port(), free_port()
    processes.start("simulate", "--pods", 1, "--serve", pods, program=[installed])
    Path("inferwatch.toml").write_text(
        f'[notifiers.chat]\nkind = "slack"\nurl = "http://127.0.0.1:{pods}/hook"\n'
        "[scrape]\ninterval_seconds = 1\ntimeout_seconds = 0.9\n"
    )
    options, url = ("--config", "inferwatch.toml"), f"http://127.0.0.1:{pods}/chat-0/metrics"
    ports = {name: free_port() for name in ("watch", "scrape", "detect", "notify")}
    watch = ("watch", *options, "--listen", ports["watch"], "--console", watched, "--state", "state", url)
    services = [processes.start(*watch, program=[installed])]
    for name, *arguments in (("scrape", url), ("detect",), ("notify",)):
        services.append(
            processes.start_on(kafka, name, *options, "--listen", ports[name], *arguments, program=[installed])
        )
    services.append(processes.start_on(kafka, "console", "--console", console, program=[installed]))

    def has_judged(name):
        assert all(each.popen.poll() is None for each in services), [each.log for each in services]
        return metric(ports[name], "inferwatch_rounds_total") > 0

    eventually(lambda: has_judged("watch") and has_judged("detect"))
    eventually(lambda: all(http_get(port, "/readyz")[0] == 200 for port in ports.values()))
    for port in (console, watched):
        eventually(lambda port=port: '"chat"' in http_get(port, "/api/v1/groups")[1])
        assert all(http_get(port, path)[0] == 200 for path in ("/", "/runbooks/engine_stall", "/static/console.js"))
    assert [each.stop() for each in services] == [0] * len(services)
    assert [each.log for each in services if "Traceback" in each.log] == []
