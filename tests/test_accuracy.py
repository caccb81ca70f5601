"""`make accuracy`: its plan, and its options."""

from collections import Counter
from itertools import islice

import pytest

from benchmarks.accuracy import main
from benchmarks.simulated_runs import ROWS, fault_runs, healthy_runs, run_of
from inferwatch.simulator.faults import FAULTS
from inferwatch.simulator.habits import HABITS


def test_each_row_has_its_runs_and_each_run_follows_from_its_seed():
    faulty, healthy = list(fault_runs(1234, 20, [])), list(islice(healthy_runs(1234, []), 20))
    assert Counter((FAULTS[run.fault].rule, FAULTS[run.fault].cause) for run in faulty) == dict.fromkeys(ROWS, 20)
    assert ({run.fault for run in faulty}, {run.habit for run in healthy}) == (set(FAULTS), {None, *HABITS})
    assert all(run_of(run.seed, []) == run for run in faulty + healthy)


@pytest.mark.slow
def test_it_counts_the_verdicts_on_rollouts(capsys):
    main(["--seed", "0", "--per-row", "0", "--pod-hours", "0", "--canaries", "1", "--fleets", "0", "--jobs", "1"])
    table = capsys.readouterr().out
    assert "| Canary, 20% slower | 1 | 1 |" in table
    assert "| Canary, equal | 1 | 0 |" in table


@pytest.mark.slow
def test_it_compares_the_limit_with_the_true_one_and_counts_the_warnings(capsys):
    main(["--seed", "0", "--per-row", "0", "--pod-hours", "0", "--canaries", "0", "--fleets", "2", "--jobs", "1"])
    table = capsys.readouterr().out
    assert "| all | 2 | 0 | 2 | 2 |" in table
    assert "| Ramp to the limit in 10 to 40 min | 2 | 2 |" in table


def test_it_shows_the_findings_of_one_run(capsys):
    main(["--show", str(next(run.seed for run in fault_runs(100, 2, []) if run.fault == "hang"))])
    assert "engine_stall/no_progress chat-0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--traces", None, "no CSV file"), ("--faults", "hang,hnag", "no hnag"), ("--show", "98", "no run has")],
)
def test_a_bad_option_is_refused(option, value, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--seed", "0", option, value or str(tmp_path)])
    assert message in capsys.readouterr().err
