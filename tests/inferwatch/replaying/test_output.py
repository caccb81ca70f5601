"""What a replay prints for people: its findings, then the queues that made none, then what limits the result."""

import logging

import pytest

from detectors.dialects import VLLM
from detectors.relief import RELIEF
from inferwatch.terminal.logs import set_up_logging, warnings_last
from tests.processes import run
from tests.streams.importing.log_writing import DATA, access, at, busy, stats


def output_of(tmp_path, lines, *options):
    (path := tmp_path / "chat-0.log").write_text("\n".join([*lines, ""]))
    return run("replay", path, "--year", "2025", "--zone", "UTC", *options)


def queueing(depth_at, answers=8):
    """An engine that runs 16 requests with a nearly empty cache, and answers that many in every 10 s."""
    lines = ([stats(at(s), 500, 16, depth_at(s), 100), *[access()] * answers] for s in range(0, 900, 10))
    return [line for group in lines for line in group]


def test_findings_come_first_and_the_rest_takes_a_few_lines():
    result = run("replay", DATA / "logs" / "hang")
    assert " WARNING engine_stall " in result.stdout.splitlines()[0]
    assert len(result.stdout.partition("With these logs")[2].splitlines()) <= 6
    assert [line.partition(" ")[0] for line in result.stderr.splitlines()] == ["warning:"] * 3


def test_a_queue_that_is_gone_by_the_end_is_explained(tmp_path):
    printed = output_of(tmp_path, queueing(lambda second: 8 * (100 <= second < 500))).stdout
    assert printed.startswith("No incidents")
    assert "up to 8 requests waited, about 10 s each. The bottleneck was the limit on running requests.\n" in printed
    assert f"  do: {RELIEF['concurrency_cap'].format_map(VLLM.words)}\n" in printed


def test_no_wait_is_claimed_without_a_count_of_requests(tmp_path):
    assert "for a time that the data does not show" in output_of(tmp_path, queueing(lambda _: 8, answers=0)).stdout


@pytest.mark.parametrize(
    "depth_at",
    [lambda _: 0, lambda second: 8 * (second % 20 == 0), lambda second: max(0, second - 200) // 3],
    ids=["none", "one that keeps emptying", "one that becomes an incident"],
)
def test_queues_that_need_no_further_words(depth_at, tmp_path):
    result = output_of(tmp_path, queueing(depth_at))
    assert (result.returncode, "opened no incident" in result.stdout) == (0, False)


def test_json_output_holds_only_findings(tmp_path):
    result = output_of(tmp_path, queueing(lambda _: 8), "--json")
    assert (result.stdout, "opened no incident" in result.stderr) == ("", True)


def test_gaps_are_told_once_and_in_plain_words(tmp_path):
    notes = output_of(tmp_path, [line for start in range(0, 6000, 1000) for line in busy(start, start + 100)]).stderr
    assert notes.count("after a gap or a jump in time") == 1
    assert "unconfirmed_time" not in notes


def test_warnings_are_held_back_even_past_an_error_and_many_alike_are_counted(capsys, monkeypatch):
    def warn_and_fail():
        with warnings_last():
            for pod in [*range(5), 0]:
                logging.getLogger("streams").warning("pod %d is odd", pod)
            print("finding")
            assert capsys.readouterr() == ("finding\n", "")
            raise KeyError

    monkeypatch.setattr(logging.root, "handlers", [])
    set_up_logging(as_json=False, verbose=False)
    with pytest.raises(KeyError):
        warn_and_fail()
    assert capsys.readouterr().err.splitlines()[1:] == [
        "warning: pod 1 is odd",
        "warning: pod 2 is odd (and 2 more like this)",
    ]
