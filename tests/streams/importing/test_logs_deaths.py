"""A log's fatal line is the cause of its finding."""

import pytest

from tests.streams.importing.log_writing import Replayed, at, busy, said

NO_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 104.00 MiB."
NO_ROOM = "ValueError: To serve at least one request with the model's max seq len (8192), (18.00 GiB KV cache is needed"
TIMEOUT = "[rank1]:[E601 12:01:05.1 ProcessGroupNCCL.cpp:632] [Rank 1] Watchdog caught collective operation timeout: "


def start(seconds):
    return said(at(seconds), "non-default args: {'model': 'chat'}")


def crash(seconds, error):
    return [said(at(seconds), "EngineCore encountered a fatal error."), said(at(seconds), error)]


def data_of(incident):
    return incident.events[0]["data"]


@pytest.mark.parametrize(
    ("ending", "words", "advice"),
    [
        (crash(65, NO_MEMORY), "ran out of GPU memory", "Leave more GPU memory free"),
        (crash(65, "RuntimeError: Worker failed with error 'CUDA out of memory."), "GPU memory", "Leave more"),
        ([TIMEOUT, *crash(65, NO_MEMORY)], "an NCCL operation timed out", "Find the first error"),
    ],
)
@pytest.mark.parametrize("others", [{}, {"chat-1.log": busy(0, 400)}])
def test_a_log_that_ends_with_a_fatal_error(ending, words, advice, others, tmp_path):
    (incident,) = Replayed(tmp_path, {"chat-0.log": [start(0), *busy(10, 60), *ending]} | others).incidents
    assert (incident.rule, incident.pod, incident.severity, incident.resolved) == (
        "target_down",
        "chat-0",
        "warning",
        None,
    )
    assert data_of(incident)["summary"].endswith(words)
    assert data_of(incident)["recommendations"][0].startswith(advice)


@pytest.mark.parametrize("others", [{}, {"chat-1.log": busy(0, 400)}])
def test_a_model_that_does_not_fit_never_logs_figures(others, tmp_path):
    (incident,) = Replayed(tmp_path, {"chat-0.log": [start(0), said(at(40), NO_ROOM)]} | others).incidents
    assert (incident.rule, incident.pod, data_of(incident)["group"]["model"]) == ("target_down", "chat-0", "chat")
    assert "do not fit" in data_of(incident)["summary"]


def test_the_incident_ends_when_the_server_is_back(tmp_path):
    lines = [start(0), *busy(10, 60), *crash(65, NO_MEMORY), start(80), *busy(200, 400)]
    (incident,) = Replayed(tmp_path, {"chat-0.log": lines}).incidents
    assert at(200) <= incident.resolved <= at(240)


def test_a_crash_loop_names_its_error(tmp_path):
    runs = [[start(s), *busy(s + 40, s + 80), *crash(s + 85, NO_MEMORY)] for s in range(0, 600, 100)]
    incidents = Replayed(tmp_path, {"chat-0.log": [line for run in runs for line in run]}).incidents
    (loop,) = (data_of(each) for each in incidents if each.rule == "restart_loop")
    assert loop["summary"].endswith("out of GPU memory")
    assert loop["recommendations"][0].startswith("Leave more GPU memory free")
    assert {data_of(each)["fault_id"] for each in incidents if not each.resolved} == {loop["fault_id"]}


@pytest.mark.parametrize(
    "rest",
    [
        [said(at(65), NO_MEMORY), *busy(70, 200), said(at(205), "Shutting down")],
        [said(at(65), f"Received request 1: prompt: '{NO_MEMORY}'")],
    ],
)
def test_an_error_that_is_survived_or_quoted_is_no_death(rest, tmp_path):
    assert Replayed(tmp_path, {"chat-0.log": [*busy(0, 60), *rest]}).found == []
