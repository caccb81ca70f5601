import subprocess
import sys

import pytest

HEAVY = {"aiohttp", "faust", "kafka", "kubernetes_asyncio", "plotly", "river"}


@pytest.mark.parametrize(
    ("command", "needed"), [("replay", ""), ("watch", "aiohttp"), ("scrape", "aiohttp kafka"), ("status", "kafka")]
)
def test_a_command_starts_without_the_heavy_libraries_that_it_may_not_need(command, needed):
    code = f"import sys, inferwatch.cli.commands.{command}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert HEAVY.intersection(loaded) == set(needed.split())
