"""Every rule has a runbook that a reader can follow without the rest of the manual."""

import re
import subprocess

import pytest

from detectors.dialects import VLLM
from detectors.rules import RULES
from inferwatch.console.runbooks import OF_OWN_RULES, runbooks
from tests.detectors.faults import FAULTS


def test_there_is_one_runbook_for_each_rule():
    assert set(runbooks()) == {"", OF_OWN_RULES, *RULES}


@pytest.mark.parametrize("name", [*RULES, OF_OWN_RULES])
def test_a_runbook_has_its_three_parts_in_order_and_explains_its_commands(name):
    parts = re.findall(r"^(?:\*\*|## )([\w ]+)", runbooks()[name].markdown, re.M)
    assert parts == ["What it means", "What to check", "What to do", "About the commands"]


def test_each_cause_is_in_the_runbook_of_its_rule():
    assert FAULTS
    assert [(rule, cause) for rule, cause in FAULTS if f"`{cause}`" not in runbooks()[rule].markdown] == []


def test_the_commands_are_valid_shell_and_search_for_metrics_that_vllm_has():
    text = "".join(each.markdown for each in runbooks().values())
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    subprocess.run(["sh", "-n"], input=commands, text=True, check=True)
    known = [metric.name for metrics in VLLM.metrics.values() for metric in metrics]
    searched = [name for each in re.findall(r"\^vllm:\((.*)\)'", commands) for name in each.split("|")]
    assert searched
    assert [pattern for pattern in searched if not any(re.match(pattern, name) for name in known)] == []
