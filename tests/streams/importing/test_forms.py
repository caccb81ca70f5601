"""Folders, archives and pipes; /metrics bodies; and what a replay says of thin data."""

import gzip
import io
import json
import lzma
import os
import re
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from functools import cache

import pytest

import inferwatch
from streams.importing import unpacking
from tests.broker import free_port
from tests.processes import eventually, http_get, run
from tests.truth import DATA, entries_of, recording_of

CORE_RULES = ("engine_stall", "queue_growth", "replica_imbalance", "target_down")
BERLIN = timezone(timedelta(hours=1))


def core(*sources, **options):
    found = inferwatch.incidents(inferwatch.replay(*sources, **options))
    return [(each.rule, each.cause, each.pod, each.opened) for each in found if each.rule in CORE_RULES]


@cache
def core_of_recording(name):
    return tuple(core(recording_of(f"recordings/{name}")))


def assert_alike(found, name):
    expected = core_of_recording(name)
    assert [each[:3] for each in found] == [each[:3] for each in expected]
    assert all(abs(a[3] - b[3]) <= timedelta(seconds=5) for a, b in zip(found, expected, strict=True))


@cache
def bodies_of(name, only=""):
    """Without the series that nothing reads, which would only slow the tests."""
    unread = re.compile(rf"^(?!vllm:({only})).*\n" if only else r"^(#|python_|.*_created|.*_bucket).*\n", re.M)
    return [
        (each["pod"], each["ts"], unread.sub("", each["body"]))
        for each in entries_of(f"recordings/{name}")
        if each.get("body")
    ]


def save(folder, named, name="stall-a", only=""):
    for number, (pod, seconds, body) in enumerate(bodies_of(name, only)):
        path = folder / named(pod=pod, at=datetime.fromtimestamp(seconds, UTC), number=number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(body)
        os.utime(path, (seconds, seconds))
    return folder


def by_epoch(pod, at, **_):
    return f"{pod}_{at.timestamp():.0f}_metrics.log"


@pytest.fixture(scope="module")
def stall(tmp_path_factory):
    return save(tmp_path_factory.mktemp("stall"), by_epoch)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stall-a", "queue-kv-a", "healthy-a"])
def test_a_folder_of_bodies_gives_the_recordings_incidents(tmp_path, name):
    assert_alike(core(save(tmp_path, by_epoch, name)), name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "named",
    [
        lambda pod, at, **_: f"{at.timestamp() * 1000:.0f}-{pod}.prom",
        lambda pod, at, **_: f"run-1790000000/{pod}/{at:%Y-%m-%dT%H:%M:%S}Z.txt",
        lambda pod, at, **_: f"{at:%Y%m%d-%H%M%S}/{pod}.metrics",
        lambda pod, at, **_: f"metrics_{pod}_{at.astimezone(BERLIN):%Y-%m-%d_%H-%M-%S%z}.txt",
        lambda pod, number, **_: f"{pod}-{number}.txt",
        lambda pod, number, **_: f"{pod}/metrics.{number}",
        lambda pod, number, **_: f"{number // 3:03}/{pod}.txt",
        lambda pod, number, **_: f"{number}_{pod}.txt",
        lambda pod, at, number: f"{pod}_{number:04}_{at.timestamp():.0f}.txt",
        lambda pod, at, **_: f"{pod}_{at:%H:%M:%S}.txt",
        lambda pod, at, **_: f"{pod}_{at:%a %b %d %H:%M:%S UTC %Y}.txt",
        lambda pod, at, **_: f"{pod}/{at:%Y-%m-%d/%H-%M-%S}.txt",
        lambda pod, number, **_: f"{pod}/2026-12-25/{number:06}.txt",
    ],
    ids=[
        "time first",
        "a folder for each pod",
        "a folder for each time",
        "an offset",
        "counted",
        "counted in folders",
        "counted folders",
        "counter first",
        "a counter and a time",
        "the time of day",
        "as date prints it",
        "a folder for each day",
        "counted in a day's folder",
    ],
)
def test_pods_and_times_are_found_however_the_files_are_named(tmp_path, named):
    assert_alike(core(save(tmp_path, named, only="num_requests_|generation_tokens_total")), "stall-a")


@pytest.mark.slow
def test_a_time_without_a_zone_is_said_to_be_utc_unless_one_is_given(tmp_path, caplog):
    save(tmp_path, lambda pod, at, **_: f"{pod} {at.astimezone(BERLIN):%Y-%m-%d %H.%M.%S}.txt")
    assert_alike(core(tmp_path, config={"files": {"zone": "Europe/Berlin"}}), "stall-a")
    assert "read as UTC" not in caplog.text
    assert core(tmp_path)[0][3].hour == 6
    assert caplog.text.count("read as UTC") == 1


def test_bodies_that_have_lost_their_times_are_refused(tmp_path):
    for path in save(tmp_path, lambda pod, number, **_: f"{pod}-{number}.txt").iterdir():
        os.utime(path, (1_790_000_000, 1_790_000_000))
    with pytest.raises(inferwatch.InputError, match="the same modification time"):
        core(tmp_path)


@pytest.mark.parametrize("appended", [slice(0, 1), slice(5, 6), slice(None)], ids=["first", "later", "all"])
def test_several_bodies_in_one_file_are_refused(tmp_path, appended):
    for path in sorted(save(tmp_path, by_epoch, only="num_requests_").iterdir())[appended]:
        path.write_text(path.read_text() * 2)
    with pytest.raises(inferwatch.InputError, match="holds several /metrics bodies"):
        core(tmp_path)


def test_a_failed_curl_is_a_failed_scrape_and_other_files_are_named(tmp_path, caplog):
    for path in sorted(save(tmp_path, by_epoch, "healthy-a").glob("chat-2_*"))[20:]:
        path.write_text("curl: (7) Failed to connect: Connection refused\n" * (int(path.name[-13]) % 2))
    (tmp_path / "notes.md").write_text("It was slow.")
    assert [each[::2] for each in core(tmp_path)] == [("target_down", "chat-2")]
    assert re.search(r"Left out as not in a supported format: \S+notes.md\.", caplog.text)


def packed(folder, path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in folder.iterdir():
                archive.write(file, f"../../{file.name}")
            archive.writestr("__MACOSX/._chat-0_1790000000_metrics.log", "vllm:num_requests_running 1\n")
    else:
        with tarfile.open(path, f"w:{path.suffix[1:].replace('tar', '').replace('tgz', 'gz')}") as archive:
            archive.add(folder, "/outside")
            link = tarfile.TarInfo("chat-9_1790000000_metrics.log")
            link.type, link.linkname = tarfile.SYMTYPE, str(next(folder.iterdir()))
            archive.addfile(link)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz", "a.tar.bz2"])
def test_an_archive_is_read_like_its_folder_and_nothing_is_written(stall, tmp_path, monkeypatch, name):
    (inner := tmp_path / "one" / "two").mkdir(parents=True)
    monkeypatch.chdir(inner)
    monkeypatch.setattr("tempfile.tempdir", str(inner))
    assert_alike(core(archive := packed(stall, inner / name)), "stall-a")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [archive]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_an_archive_can_be_piped(stall, tmp_path, name):
    piped = packed(stall, tmp_path / name).read_bytes()
    result = run("replay", "-", input=piped)
    assert result.returncode == 0, result.stderr
    assert "engine_stall (no_progress)" in result.stdout


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
@pytest.mark.parametrize(
    ("limit", "said"), [("MAX_FILES", "over 100 files"), ("MAX_UNPACKED_BYTES", "unpacks to over")]
)
def test_an_archive_has_limits(stall, tmp_path, monkeypatch, name, limit, said):
    monkeypatch.setattr(unpacking, limit, 100)
    with pytest.raises(inferwatch.InputError, match=said):
        core(packed(stall, tmp_path / name))


def test_a_tar_that_says_it_is_huge_is_refused_unread(tmp_path):
    member = tarfile.TarInfo("huge.log")
    member.size = 7 * 2**30
    (path := tmp_path / "huge.tgz").write_bytes(gzip.compress(member.tobuf(tarfile.USTAR_FORMAT) + bytes(2**16)))
    with pytest.raises(inferwatch.InputError, match="unpacks to over 4 GiB"):
        core(path)


@pytest.mark.parametrize("name", ["a.zip", "a.tgz", "a.tar"])
def test_a_cut_off_archive_is_named(stall, tmp_path, name):
    path = packed(stall, tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 7])
    with pytest.raises(inferwatch.InputError, match=f"{name} is damaged"):
        core(path)


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            b"Dear all,\nit was slow.\n",
            "nothing that can be replayed. The supported formats are: .*logs.*Grafana's CSV",
        ),
        (bytes(range(256)) * 50, "The supported formats are"),
        (b'{"dashboard": {"panels": []}}', "The supported formats are"),
        (b"vllm:num_requests_running 1\n", "one /metrics body .* `inferwatch inspect`"),
        (workbook(), "save its sheet as CSV"),
    ],
    ids=["prose", "binary", "other JSON", "one body", "a workbook"],
)
def test_what_cannot_be_replayed_gets_a_message_that_says_what_can(tmp_path, content, said):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(inferwatch.InputError, match=said):
        core(path)


def test_of_several_forms_the_richest_is_read(stall, caplog):
    assert_alike(core(stall, recording_of("recordings/queue-kv-a")), "queue-kv-a")
    assert "Left out as /metrics bodies" in caplog.text


GAUGE = 'vllm:num_requests_running{model_name="chat"} 6\n'
HUNG = [("engine_stall", "no_progress", "chat-0")]


def log_of(pod):
    return lzma.decompress((DATA / "logs" / "hang" / f"{pod}.log.xz").read_bytes()).decode()


def figures_of(pod):
    return [line for line in log_of(pod).splitlines() if "Avg prompt" in line]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"metrics.txt": GAUGE}, "one /metrics body"),
        ({"a_1790000000.prom": GAUGE, "a_1790003600.prom": GAUGE}, "apart or more"),
        ({f"chat-{n}_179000000{n}.prom": GAUGE for n in range(3)}, "less than a minute"),
        ({"clients.csv": "Time,clients\n1790000000,4\n1790000005,5\n"}, "No metric is known"),
    ],
    ids=["one body", "before and after", "a body of each pod", "another table"],
)
def test_a_richer_form_that_cannot_be_replayed_gives_way(tmp_path, caplog, files, said):
    for name, text in {**files, "chat-0.log": log_of("chat-0")}.items():
        (tmp_path / name).write_text(text)
    assert [each[:3] for each in core(tmp_path)] == HUNG
    assert re.search(f"are left out: .*{said}", caplog.text)
    assert "Left out as logs" not in caplog.text


@pytest.mark.parametrize(
    "written",
    [
        lambda lines: ["world_size 8", *lines],
        lambda lines: ["world_size 8", *["loading"] * 10_000, *lines],
        lambda lines: ["It hangs:", "```", *lines, "```", "# TYPE vllm:num_requests_running gauge", GAUGE],
        lambda lines: ["Time,Line", *(f'2026-12-25 {re.search("..:..:..", line)[0]},"{line}"' for line in lines)],
    ],
    ids=["a setting", "a long start", "a bug report", "exported as CSV"],
)
def test_a_log_is_not_taken_for_metrics(tmp_path, written):
    (path := tmp_path / "chat-0.log").write_text("\n".join([*written(figures_of("chat-0")), ""]))
    assert [each[:3] for each in core(path)] == HUNG


def test_each_pipe_is_a_pod_of_its_own():
    pipes = [os.pipe() for _ in range(2)]
    for (_, end), pod in zip(pipes, ("chat-0", "chat-1"), strict=True):
        with open(end, "w") as pipe:
            pipe.write("\n".join([*figures_of(pod)[8:14], ""]))
    found = core(*(f"/dev/fd/{end}" for end, _ in pipes))
    for end, _ in pipes:
        os.close(end)
    assert [each[::2] for each in found] == [("engine_stall", f"pipe-{pipes[0][0]}")]


def test_a_hang_that_v0_logs_throughout_is_not_called_too_short(tmp_path, caplog):
    line = (
        "INFO 03-04 10:00:{:02} metrics.py:341] Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: {} "
        "tokens/s, Running: 9 reqs, Swapped: 0 reqs, Pending: 0 reqs, GPU KV cache usage: 12.0%.\n"
    )
    (path := tmp_path / "chat-0.log").write_text("".join(line.format(s, 50.0 * (s < 10)) for s in range(0, 60, 5)))
    assert [each[:3] for each in core(path)] == HUNG
    assert "too soon" not in caplog.text


def test_thin_data_says_at_the_end_and_in_the_report_which_rules_could_judge(tmp_path):
    folder = save(tmp_path / "gauges", by_epoch, "healthy-a", only="num_requests_(running|waiting)\\{")
    result = run("replay", folder, "--report", tmp_path / "report.html")
    outcome, _, able, *unable = result.stdout.splitlines()
    assert outcome.startswith("No incidents")
    assert re.fullmatch(r"With these /metrics bodies, \d+ of \d+ rules could be evaluated: .*queue_growth.*", able)
    assert "engine_stall" not in able
    assert any(re.match(r"  .*engine_stall.*: no pod has exported the series", line) for line in unable)
    assert unable[-1].endswith("not an all-clear.")
    report = (tmp_path / "report.html").read_text()
    for words in ("No incidents found, but the data is limited", "Which rules could be evaluated", "give 3 pods"):
        assert words in report


def test_logs_do_not_claim_to_show_that_a_pod_is_down():
    findings, _, reach = run("replay", DATA / "logs" / "hang").stdout.rpartition("\n\n")
    able, _, *rest = reach.splitlines()
    assert ("engine_stall" in able, "target_down" in able, "queue_delay" in able) == (True, False, False)
    for part in ("engine_stall of an engine that looks idle", "kv_pressure unless the cache stays full or leaks"):
        assert any(line.startswith(f"  {part}: ") for line in rest)
    assert rest[0].startswith("  target_down: a log does not say")
    assert "critical  engine_stall (no_progress)  unknown model/chat-0/0" in findings


def test_a_few_lines_judge_nothing_but_the_incident_that_they_show(tmp_path):
    (path := tmp_path / "a.log").write_text("\n".join([*figures_of("chat-0")[2:5], ""]))
    assert "With these logs, 0 of " in run("replay", path).stdout
    *_, stuck, resumed = figures_of("chat-0")[:12]
    path.write_text(f"{stuck}\n{resumed.replace('16:57:21', '16:55:41')}\n")
    assert "could be evaluated: engine_stall.\n" in run("replay", path).stdout


def panel(path, *headings):
    rows = [f"{1_790_000_000_000 + 15_000 * n}" + f",{3 * n + n % 2}" * len(headings) for n in range(40)]
    path.write_text("\n".join([",".join(["Time", *headings]), *rows]))
    return path


def test_one_exported_series_does_not_claim_to_show_queues_or_dead_pods(tmp_path):
    path = panel(tmp_path / "panel.csv", '"vllm:num_requests_running{pod=""a""}"')
    blind = {"queue_growth", "queue_delay", "target_down", "telemetry_gap", "restart_loop", "engine_stall"}
    _, _, able, *rest = run("replay", path, "--record", tmp_path / "a.iwr").stdout.splitlines()
    assert not blind & set(re.findall(r"\w+", able))
    assert "  queue_growth, queue_delay: no series counts waiting requests" in rest
    assert rest[-1].endswith("not an all-clear.")
    assert run("replay", tmp_path / "a.iwr").stdout.endswith("not an all-clear.\n")
    (status,) = inferwatch.status(path)
    assert {status["rules"][name]["state"] for name in blind} == {"no_data"}
    assert status == json.loads(run("replay", path, "--status", "--json").stdout)


def test_tokens_without_the_cache_are_said_to_mistake_a_long_prefill(tmp_path, caplog):
    core(panel(tmp_path / "panel.csv", "vllm:num_requests_running", "vllm:generation_tokens_total"))
    assert "long prompt looks like a stall" in caplog.text


def test_a_comparison_reads_the_files_alike_both_times(tmp_path):
    (other := tmp_path / "other.toml").touch()
    piped = run("replay", "-", "--year", 2024, "--zone", "+02:00", "--compare", other, "--json", input=log_of("chat-0"))
    assert piped.returncode == 0, piped.stderr
    change = json.loads(piped.stdout)
    assert (change["change"], change["after"][0]["data"]["pod"]) == ("same", "stdin")


def test_a_recording_in_a_replayed_folder_is_not_written_over(tmp_path):
    (path := tmp_path / "a.iwr").write_bytes(kept := recording_of("recordings/idle-stall").read_bytes())
    result = run("replay", tmp_path, "--record", path, "--overwrite")
    assert (result.returncode, path.read_bytes()) == (2, kept)


def test_the_console_of_thin_data_says_what_was_assumed_and_gives_no_all_clear(processes):
    processes.start("console", DATA / "logs" / "hang", "--console", port := free_port())
    fleet = eventually(lambda: http_get(port, "/")[1])
    for words in ("some data is missing", "to evaluate queue_delay", "--zone sets it"):
        assert words in fleet
    assert json.loads(http_get(port, "/api/v1/groups")[1])[0]["rules"]["target_down"]["state"] == "no_data"


@pytest.mark.slow
def test_python_takes_a_range_and_a_mapping_and_gives_the_status_that_the_command_prints(stall):
    opened = core(stall)[0][3]
    config = {"models": {"chat": {"rules": {"engine_stall": {"enabled": False}}}}, "groups": {"extra": ("zone",)}}
    assert "engine_stall" not in [each[0] for each in core(stall, config=config)]
    assert core(stall, until=opened - timedelta(seconds=10)) == core(stall, since=opened.timestamp() + 200) == []
    (status,) = inferwatch.status(stall, until=opened.isoformat())
    assert status["rules"]["engine_stall"]["state"] == "firing"
    assert status == json.loads(run("replay", stall, "--status", "--json", "--until", opened.isoformat()).stdout)


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("file", {"config": {"rule": {}}}, "did you mean rules"),
        ("file", {"since": datetime(2026, 1, 1)}, "since: .*with a zone"),  # noqa: DTZ001
        ("file", {"since": "1h", "until": "2h"}, "since must be before until"),
        ("http://127.0.0.1:1", {}, "needs a start"),
    ],
)
def test_python_names_a_bad_argument(source, options, said):
    with pytest.raises(inferwatch.InputError, match=said):
        inferwatch.replay(source, **options)
