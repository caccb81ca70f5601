"""Checks and writes the file that `--report` names."""

import sys
from collections.abc import Sequence
from pathlib import Path

from inferwatch.terminal.text import printable
from streams.errors import InputError, describe_os_error


def check_report_path(path: Path | None, inputs: Sequence[Path], overwrite: bool) -> None:
    """Raises InputError if the report cannot be written to this path, before any work is done."""
    if path is None:
        return
    if path.resolve() in {each.resolve() for each in inputs}:
        raise InputError("--report needs a file of its own, and cannot write over an input file")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'no such folder'}")
    # A report can be made again, but a recording cannot. This guards against `--report a.iwr b.iwr`.
    if path.is_file() and path.suffix.lower() not in (".html", ".htm") and not overwrite:
        raise InputError(f"{path} exists and is not named like a report: choose another name, or add --overwrite")


def write_report(path: Path, html: str) -> None:
    try:
        path.write_text(html, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {describe_os_error(error)}") from None
    print(printable(f"Wrote {path}."), file=sys.stderr)
