"""A throwaway real Prometheus on loopback, which can be filled with the past."""

import json
import subprocess
import zlib
from collections import defaultdict
from functools import cache
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.broker import free_port
from tests.conftest import program
from tests.processes import PATIENCE_SECONDS, Server


def find_prometheus():
    """Worth calling before a large backfill is made."""
    return program("prometheus", "apt-get install prometheus")


class Backfill:
    """Samples as Prometheus would have stored them."""

    def __init__(self):
        self._series = defaultdict(list)

    def scrape(self, seconds, target, body, up=True):
        """`body` is None for a failed scrape. Without `up`, these are a recording rule's series."""
        if up:
            self._add("up", target, seconds, int(body is not None))
        for line in (body or "").splitlines():
            if line and not line.startswith("#"):
                series, _, value = line.rpartition(" ")
                name, labels = _parse(series)
                renamed = {f"exported_{label}" if label in target else label: text for label, text in labels.items()}
                self._add(name, renamed | target, seconds, value)

    def _add(self, name, labels, seconds, value):
        self._series[name, tuple(labels.items())].append((seconds, value))

    def __iter__(self):
        return ((name, dict(labels), samples) for (name, labels), samples in self._series.items())

    def receive(self, written, label, factor, receivers=lambda _: 4, is_lost=lambda *_: False, **external):
        """As Thanos Receive places what is written to it: a series on `factor` receivers in a row, by its hash.

        `receivers` gives their number at a time, and `is_lost` whether a receiver misses the write of a time.
        """
        for name, labels, samples in written:
            first = zlib.crc32(repr((name, sorted(labels.items()))).encode())
            placed = defaultdict(list)
            for seconds, value in samples:
                for receiver in ((first + step) % receivers(seconds) for step in range(factor)):
                    if not is_lost(receiver, seconds):
                        placed[receiver].append((seconds, value))
            for receiver, kept in placed.items():
                own = {label: f"receive-{receiver}"} if label else {}
                self._series[name, tuple((labels | external | own).items())] += kept

    def write(self, path):
        with path.open("w") as file:
            for (name, labels), samples in self._series.items():
                pairs = ",".join(f"{label}={json.dumps(text, ensure_ascii=False)}" for label, text in labels)
                # promtool cuts a time down to its millisecond.
                file.writelines(f"{name}{{{pairs}}} {value} {seconds + 0.0001:.4f}\n" for seconds, value in samples)
            file.write("# EOF\n")


@cache
def _parse(series):
    [family] = text_string_to_metric_families(f"{series} 0\n")
    return family.samples[0].name, family.samples[0].labels


class Prometheus(Server):
    """`config` and `web_config` are the contents of its two config files. Can be stopped and started again."""

    def __init__(self, folder, *flags, backfill=None, config=None, web_config=None):
        self._folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self._folder / "prometheus.log"
        self.command = [
            find_prometheus(),
            f"--config.file={self._write('prometheus.yml', config)}",
            f"--web.config.file={self._write('web.yml', web_config)}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            f"--storage.tsdb.path={self._folder / 'data'}",
            "--storage.tsdb.retention.time=100y",
            *flags,
        ]
        if backfill:
            backfill.write(text := self._folder / "backfill.txt")
            promtool = program("promtool", "apt-get install prometheus")
            command = [promtool, "tsdb", "create-blocks-from", "openmetrics", text, self._folder / "data"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False)
            assert done.returncode == 0, done.stderr
            text.unlink()

    def _write(self, name, content):
        (self._folder / name).write_text(json.dumps(content or {}))  # JSON is YAML.
        return self._folder / name

    def is_ready(self):
        return "ready to receive" in self.log.read_text()
