"""The scripts that draw the charts in a browser: plotly.js, read from the `plotly` package, and our own."""

import gzip
import hashlib
from base64 import b64encode
from functools import cache
from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple


class Embedded(NamedTuple):
    """The scripts as a report holds them."""

    charts: str
    # The library is gzipped and then base64-encoded, which more than halves the size of the report.
    library: str
    # These hashes go in `script-src`, so that only these two scripts may run.
    hashes: str


def charts_script() -> bytes:
    return files("inferwatch.report").joinpath("static/charts.js").read_bytes()


@cache
def library_name() -> str:
    """The file name has the version in it, so that a browser may keep the file for good."""
    return f"plotly-{version('plotly')}.js"


def library() -> bytes:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()


@cache
def compressed_library() -> bytes:
    return gzip.compress(library(), compresslevel=6, mtime=0)


@cache
def embedded() -> Embedded:
    digests = (b64encode(hashlib.sha256(each).digest()).decode() for each in (charts_script(), library()))
    return Embedded(
        charts_script().decode(),
        b64encode(compressed_library()).decode(),
        " ".join(f"'sha256-{digest}'" for digest in digests),
    )
