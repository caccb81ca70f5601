"""Creates the source of rounds for the commands that watch a live fleet: a scraper or a Prometheus poller."""

import logging
import resource
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from inferwatch.config import Config
from streams.discovery.finder import Discovery
from streams.errors import InputError
from streams.scraping.prober import Prober
from streams.scraping.scraper import FleetScraper, RoundSource
from streams.scraping.targets import ScrapeSettings, Target
from streams.telemetry import Telemetry

if TYPE_CHECKING:
    from streams.prometheus.poller import PrometheusPoller

log = logging.getLogger(__name__)


def create_source(
    config: Config, urls: Sequence[str], telemetry: Telemetry, asks_for_prometheus: bool
) -> "FleetScraper | PrometheusPoller":
    """Chooses the source. If a config has both targets and a Prometheus, the targets are scraped."""
    if asks_for_prometheus and (urls or not config.prometheus.url):
        raise InputError("give either URLs of pods, or --prometheus URL with or without --match")
    if asks_for_prometheus or (config.prometheus.url and not config.targets(urls) and not config.discovery.is_on):
        from streams.prometheus.poller import PrometheusPoller

        if config.probe.enabled:
            log.warning("[probe] is enabled, but no probes are sent: the pods are read through Prometheus")
        telemetry.target_up.identify = config.groups.pod_id
        return PrometheusPoller(config.prometheus, config.scrape, config.groups, telemetry, config.rules.watched)
    return create_scraper(config, urls, telemetry)


def create_scraper(config: Config, urls: Sequence[str], telemetry: Telemetry) -> FleetScraper:
    targets = config.targets(urls)
    finder = Discovery(config.discovery, config.scrape, config.groups) if config.discovery.is_on else None
    if not targets and not finder:
        raise InputError(
            "nothing to scrape: give URLs such as http://host:8000, --namespace or --selector for Kubernetes pods, "
            "or [[targets]] or [discovery] in a --config file"
        )
    _check_certificates(config, targets)
    _raise_open_files_limit()
    prober = Prober(config.probe, config.rules, telemetry) if config.probe.enabled else None
    return FleetScraper(targets, config.scrape, config.groups, telemetry, config.rules.watched, finder, prober)


def keys_read_by(source: RoundSource) -> list[str]:
    keys = ["targets", "discovery", "groups", "thresholds", "detectors"]
    if isinstance(source, FleetScraper):
        return [
            *keys,
            "probe",
            *(f"scrape.{name}" for name in ScrapeSettings.model_fields if name != "buffer_megabytes"),
        ]
    return [*keys, "prometheus", "scrape.id", "scrape.interval_seconds", "scrape.card_resources"]


def keys_taken_up_by(source: RoundSource) -> list[str]:
    if not isinstance(source, FleetScraper):
        return []
    # Discovery keeps the credentials that it started with.
    return ["targets", "thresholds", "detectors", *([] if source.finder else ["scrape.auth"])]


def update_source(source: RoundSource, config: Config, urls: Sequence[str]) -> None:
    if isinstance(source, FleetScraper):
        targets = config.targets(urls)
        _check_certificates(config, targets)
        source.set_targets(targets)
        source.set_thresholds(config.rules.watched)
        if source.prober:
            source.prober.rules = config.rules
        log.info("now scraping %d target(s)", len(source.targets))


def _check_certificates(config: Config, targets: Sequence[Target]) -> None:
    for auth in {target.auth for target in targets} | ({config.scrape.auth} if config.discovery.is_on else set()):
        if auth.ca_file or auth.cert_file:
            auth.ssl_context()  # A bad certificate is a config error, not a pod that is down.


def _raise_open_files_limit() -> None:
    """Raises the limit from the usual 1,024, because each pod holds a connection when a whole fleet hangs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65_536 if hard < 0 else min(hard, 65_536)), hard))
