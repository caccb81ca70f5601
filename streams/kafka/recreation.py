"""Recreates a running service's topics, with their settings, after someone has deleted them."""

import asyncio
import logging
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import KafkaError

from streams.errors import InputError
from streams.kafka.clients import connect_admin
from streams.kafka.settings import KafkaSettings
from streams.kafka.topic_settings import configs_to_try, format_configs
from streams.kafka.topics import TopicLayout, describe_with, ensure_topics
from streams.threads import in_daemon_thread

log = logging.getLogger(__name__)

# A kept connection may lead to a broker that has died, and its request would take 10 s to time out.
_PROMPT_ANSWER_SECONDS = 2


def keep_topics(settings: KafkaSettings, known: Mapping[str, TopicLayout]) -> dict[str, TopicLayout]:
    """Creates those of the known topics that have been deleted. A new `topic_id` tells the caller to refill one."""
    if samples := known.get(settings.samples_topic):  # With another count, groups would move and start afresh.
        settings = settings.model_copy(update={"partitions": samples.partitions})
    found = ensure_topics(settings, list(known))
    for name in recreated(known, found):
        with closing(connect_admin(settings)) as admin:
            try:
                is_set_up = _has_own_settings(admin, name) or _apply_settings(admin, settings, name)
            except KafkaError:
                is_set_up = False
        if not is_set_up:
            wanted = format_configs(next(configs_to_try(settings, name)).configs)
            log.warning(
                "cannot check or change the settings of the recreated topic %s; it should have %s", name, wanted
            )
    return found


async def until_topics_may_differ(
    settings: KafkaSettings, known: Mapping[str, TopicLayout], every_seconds: float
) -> None:
    """Returns once a topic is not as it was known, or Kafka does not answer promptly.

    One connection serves every check, because a new one costs several times as much CPU as the check itself.
    """
    await asyncio.sleep(every_seconds)
    with suppress(InputError, KafkaError, TimeoutError):
        admin = await in_daemon_thread(lambda: connect_admin(settings))
        describe = partial(describe_with, admin, known)
        try:
            while await asyncio.wait_for(in_daemon_thread(describe), _PROMPT_ANSWER_SECONDS) == known:  # noqa: ASYNC110
                await asyncio.sleep(every_seconds)
        finally:
            threading.Thread(target=admin.close, daemon=True).start()


def recreated(before: Mapping[str, TopicLayout], now: Mapping[str, TopicLayout]) -> list[str]:
    return [name for name in before if name in now and now[name].topic_id != before[name].topic_id]


def _has_own_settings(admin: KafkaAdminClient, name: str) -> bool:
    """Whether the topic has settings of its own. It has none if the broker created it for another client."""
    resource = ConfigResource(ConfigResourceType.TOPIC, name)
    if not (configs := admin.describe_configs([resource], config_filter="all")["topic"][name]):
        raise KafkaError  # The library leaves out the broker's refusal.
    return any(each["config_source"] == "DYNAMIC_TOPIC_CONFIG" for each in configs.values())


def _apply_settings(admin: KafkaAdminClient, settings: KafkaSettings, name: str) -> bool:
    for attempt in configs_to_try(settings, name):
        resource = ConfigResource(ConfigResourceType.TOPIC, name, attempt.configs)
        if admin.alter_configs([resource], raise_on_unknown=False)["topic"][name] == "OK":
            log.info(
                "the topic %s was recreated with the broker's defaults; set %s", name, format_configs(attempt.configs)
            )
            return True
    return False
