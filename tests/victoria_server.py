"""A throwaway real VictoriaMetrics on loopback, which can be filled with the past."""

import http.client
import json
import signal
from contextlib import closing
from pathlib import Path

from tests.broker import free_port
from tests.conftest import program
from tests.processes import PATIENCE_SECONDS, Server, eventually, http_get


def find_victoria():
    """Worth calling before a large backfill is made."""
    return program("victoria-metrics", "apt-get install victoria-metrics")


class VictoriaMetrics(Server):
    """`config` is that of its own scraper."""

    def __init__(self, folder, *flags, config=None):
        self._config, self.port = Path(folder) / "scrape.yml", free_port()
        self._config.write_text(json.dumps(config or {}))  # JSON is YAML.
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = Path(folder) / "victoria.log"
        self.command = [
            find_victoria(),
            f"-httpListenAddr=127.0.0.1:{self.port}",
            f"-storageDataPath={Path(folder) / 'victoria'}",
            f"-promscrape.config={self._config}",
            "-retentionPeriod=100y",
            "-memory.allowedBytes=256MiB",
            *flags,
        ]

    def is_ready(self):
        return http_get(self.port, "/health")[0] == 200

    def reconfigure(self, config):
        self._config.write_text(json.dumps(config))
        self._process.send_signal(signal.SIGHUP)

    def fill(self, backfill):
        """Returns once all of it can be queried. Call it once, before any query, as searches are cached."""
        lines = [
            json.dumps(
                {
                    "metric": {"__name__": name, **labels},
                    "timestamps": [int((seconds + 0.0001) * 1000) for seconds, _ in samples],
                    "values": [float(value) for _, value in samples],
                }
            )
            for name, labels, samples in backfill
        ]
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("POST", "/api/v1/import", "\n".join(lines).encode())
            assert connection.getresponse().status == 204
        added = f"\nvm_rows_added_to_storage_total {sum(len(samples) for _, _, samples in backfill)}\n"
        eventually(lambda: added in http_get(self.port, "/metrics")[1], "the import")
        assert http_get(self.port, "/internal/force_flush")[0] == 200
