"""Creates the receivers for the config's notifiers."""

from collections.abc import Mapping

from detectors.settings import Settings
from streams.errors import InputError
from streams.notify.alertmanager import Alertmanager
from streams.notify.pagerduty import PagerDuty
from streams.notify.receiver import Receiver
from streams.notify.settings import NotifierSettings, check_names
from streams.notify.slack import Slack
from streams.notify.webhook import Webhook

_KINDS: dict[str, type[Receiver]] = {
    "alertmanager": Alertmanager,
    "slack": Slack,
    "pagerduty": PagerDuty,
    "webhook": Webhook,
}


def create_receivers(notifiers: Mapping[str, NotifierSettings], rules: Settings) -> list[Receiver]:
    """Creates a receiver for each URL. Every file is read now, so that a bad file is found before an incident."""
    check_names(notifiers, [each.name for each in (*rules.thresholds, *rules.detectors)])
    receivers = []
    for name, settings in notifiers.items():
        try:
            receivers += [_KINDS[settings.kind](name, settings, index) for index in range(len(settings.url) or 1)]
        except InputError as error:
            raise InputError(f"notifiers.{name}: {error}") from None
    return receivers
