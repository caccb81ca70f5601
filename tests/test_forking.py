"""A fork stands in for a new interpreter, and this holds what it would otherwise hide."""

import subprocess
import sys

import pytest

from tests.processes import INFERWATCH, run
from tests.truth import recording_of

EACH_ALONE = """
import importlib, pkgutil, sys
from inferwatch.cli import commands
for name in [module.name for module in pkgutil.iter_modules(commands.__path__, commands.__name__ + ".")]:
    for own in [each for each in sys.modules if each.partition(".")[0] in ("detectors", "streams", "inferwatch")]:
        del sys.modules[own]
    importlib.import_module(name)
"""


@pytest.mark.parametrize("source", [recording_of("cases/not-admitting"), "missing"], ids=["findings", "bad input"])
def test_a_fork_says_what_a_new_interpreter_says(source):
    forked = run("replay", source)
    new = subprocess.run([*INFERWATCH, "replay", source], capture_output=True, text=True, check=False)
    assert (forked.returncode, forked.stdout, forked.stderr) == (new.returncode, new.stdout, new.stderr)


@pytest.mark.slow
def test_each_command_can_be_imported_before_any_other():
    subprocess.run([sys.executable, "-c", EACH_ALONE], check=True)
