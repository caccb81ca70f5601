"""The two programs that are compared: this tree's, and the last release's in a virtual environment of its own."""

import compileall
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from uv import find_uv_bin

import detectors
import inferwatch
import streams
from tests.processes import INFERWATCH

RELEASE = "866b0a6"
THIS_TREE = "This tree"
_ROOT = Path(__file__).parents[2]


def programs() -> dict[str, list[str]]:
    """The command that starts each program, by its name."""
    return {THIS_TREE: this_tree(), RELEASE: _release()}


def this_tree() -> list[str]:
    for package in (detectors, streams, inferwatch):  # An installer compiles the modules too.
        compileall.compile_dir(package.__path__[0], quiet=1)
    return list(INFERWATCH)


def _release() -> list[str]:
    """Installs the release once, with the versions in its own constraints.txt."""
    environment = Path(sys.prefix, f"release-{RELEASE}")
    if not (installed := environment / ".installed").exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=_ROOT, check=True, capture_output=True).stdout
        with tempfile.TemporaryDirectory() as tree, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
            uv = [find_uv_bin(), "--quiet"]
            subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, environment], check=True)
            install = ["pip", "install", "--compile-bytecode", "--constraint", "constraints.txt", "."]
            subprocess.run([*uv, *install, "--python", environment], cwd=tree, check=True)
        installed.touch()
    # Not `python -m`, which would import the tree that it is started in.
    return [str(environment / "bin" / "inferwatch")]
