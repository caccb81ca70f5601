"""Creates the topics that are missing. Those made beforehand need no admin rights."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.partitioner import murmur2

from detectors import phrases
from streams.kafka.clients import BrokerError, connect_admin
from streams.kafka.settings import HISTORY_PARTITIONS, KafkaSettings
from streams.kafka.topic_settings import Configs, configs_to_try, format_configs

log = logging.getLogger(__name__)

# Kafka's own default is one, so that a lost broker takes its partitions with it.
_WANTED_REPLICAS = 3
_SPREAD_TRIES, _SPREAD_PAUSE_SECONDS = 50, 0.2
_FORBIDDEN = (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError)
# Brokers differ in which of these a refused setting gets.
_REFUSED = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)
_MAX_REASON_LENGTH = 300


class NotAllowedError(BrokerError):
    """Kafka has refused a request, and trying again will not help."""


class TopicLayout(NamedTuple):
    # The id changes when a topic is deleted and recreated.
    topic_id: str
    partitions: int
    # The number of replicas of the partition that has the fewest.
    replicas: int
    leaderless: frozenset[int]

    @property
    def led(self) -> list[int]:
        return [number for number in range(self.partitions) if number not in self.leaderless]


def partition_for(key: bytes, partitions: int) -> int:
    """Returns the partition that Kafka's own producer would choose for the key."""
    return int(murmur2(key) & 0x7FFFFFFF) % partitions


def describe_leaderless(layouts: Mapping[str, TopicLayout]) -> str | None:
    places = [f"{name}/{number}" for name, layout in layouts.items() for number in sorted(layout.leaderless)]
    return f"Kafka has no leader for {phrases.listed(places, 10)}" if places else None


def ensure_topics(settings: KafkaSettings, names: Sequence[str]) -> dict[str, TopicLayout]:
    with closing(connect_admin(settings)) as admin:
        try:
            return _ensure(admin, settings, names)
        except errors.KafkaError as error:
            raise BrokerError(f"cannot set up the topics at {','.join(settings.brokers)}: {error}") from None


def describe_topics(settings: KafkaSettings, names: Sequence[str]) -> dict[str, TopicLayout]:
    """Returns the layouts of those named topics that exist."""
    with closing(connect_admin(settings)) as admin:
        return describe_with(admin, names)


def describe_with(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, TopicLayout]:
    """Returns the layouts of the named topics that exist, from a client that is already connected."""
    return _describe(admin, set(names), required=())


def _ensure(admin: KafkaAdminClient, settings: KafkaSettings, names: Sequence[str]) -> dict[str, TopicLayout]:
    paired = (settings.samples_topic, settings.checkpoints_topic)
    found = _describe(admin, {*names, *paired}, required=names)
    partitions = max((found[name].partitions for name in paired if name in found), default=settings.partitions)
    # Brokers that are down count too where Kafka lists them, as it can give them replicas.
    replicas = settings.replication_factor or min(_WANTED_REPLICAS, len(admin.describe_cluster()["brokers"]))
    for name in names:
        if name in found and found[name].replicas < replicas:
            _warn_of_few_replicas(name, found[name].replicas, replicas)
        # The other topics hold little, and in one partition it has one order.
        wanted = partitions if name in paired else HISTORY_PARTITIONS if name in settings.history_topics else 1
        if name not in found:
            _create(admin, settings, name, wanted, replicas)
        elif name in paired and settings.checkpoints_topic in names and found[name].partitions < wanted:
            # Faust pairs partitions by number, and drops events without a word where the counts differ.
            _grow(admin, name, wanted, "the samples and checkpoints topics need equal partition counts")
        elif name in settings.history_topics and found[name].partitions < wanted:
            _grow(admin, name, wanted, "this topic needs a partition for each of its two kinds of record")
        else:
            continue
        admin.wait_for_topics([name])
        found[name] = _once_known(admin, name, wanted)
    return {name: found[name] for name in names}


def _once_known(admin: KafkaAdminClient, name: str, partitions: int) -> TopicLayout:
    """Waits until a new or grown topic is visible. Each request may go to a broker that does not know of it yet."""
    for _ in range(_SPREAD_TRIES):
        if (layout := _describe(admin, {name}, required=[name]).get(name)) and layout.partitions >= partitions:
            return layout
        time.sleep(_SPREAD_PAUSE_SECONDS)
    if layout is None:
        raise BrokerError(f"the topic {name} was created, but the brokers do not list it yet")
    return layout


@cache  # The topics are checked again and again, and once is enough.
def _warn_of_few_replicas(name: str, replicas: int, wanted: int) -> None:
    log.warning(
        "the topic %s has %d replica(s), not %d, so a lost broker may stop it; "
        "add replicas with kafka-reassign-partitions, or set replication_factor = %d to accept that",
        name,
        replicas,
        wanted,
        replicas,
    )


def _describe(admin: KafkaAdminClient, names: set[str], required: Sequence[str]) -> dict[str, TopicLayout]:
    found = {}
    for topic in admin.describe_topics(sorted(names)):
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno and topic["name"] in required:
            raise NotAllowedError(f"Kafka does not allow this user to use the topic {topic['name']}; check its ACLs")
        if partitions := topic["partitions"]:
            replicas = min(len(each["replica_nodes"]) for each in partitions)
            leaderless = frozenset(each["partition_index"] for each in partitions if each["leader_id"] < 0)
            found[topic["name"]] = TopicLayout(str(topic.get("topic_id")), len(partitions), replicas, leaderless)
    return found


def _create(admin: KafkaAdminClient, settings: KafkaSettings, name: str, partitions: int, replicas: int) -> None:
    """Creates the topic with the best config that Kafka accepts. A refusal may name no setting, so none is parsed."""
    refusals: list[str] = []
    for attempt in configs_to_try(settings, name):
        try:
            refusal = _ask_to_create(admin, name, partitions, replicas, attempt.configs)
        except errors.TopicAlreadyExistsError:
            return
        if refusal is None:
            log.info("created the topic %s with %d partition(s)", name, partitions)
            if refusals:
                compromises = "; ".join(attempt.compromises)
                log.warning(
                    "Kafka refused settings of the topic %s (%s). It was created anyway: %s",
                    name,
                    refusals[0],
                    compromises,
                )
            return
        refusals.append(refusal)
    keys = (
        "partitions and replication_factor"
        if partitions > 1 and name not in settings.history_topics
        else "replication_factor"
    )
    raise NotAllowedError(
        f"Kafka refuses to create the topic {name} with {partitions} partition(s), {replicas} replica(s) and only "
        f"{format_configs(attempt.configs)}, which it cannot do without ({refusals[-1]}); "
        f"check {keys}, or have it created"
    )


def _ask_to_create(admin: KafkaAdminClient, name: str, partitions: int, replicas: int, configs: Configs) -> str | None:
    """Tries to create the topic. Returns None on success, or the broker's reason if other settings may help."""
    specification = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
    (answer,) = admin.create_topics({name: specification}, raise_errors=False)["topics"]
    error = errors.for_code(answer["error_code"])
    if error is errors.NoError:
        return None
    reason = " ".join(str(answer.get("error_message") or error.message).split())[:_MAX_REASON_LENGTH].rstrip(".")
    if error in _REFUSED:
        return reason
    if error in _FORBIDDEN:
        raise NotAllowedError(f"the topic {name} is missing, and this user may not create it")
    if error is errors.InvalidReplicationFactorError:
        raise BrokerError(f"Kafka refuses {replicas} replica(s) of the topic {name} ({reason}); set replication_factor")
    raise error(reason)


def _grow(admin: KafkaAdminClient, name: str, partitions: int, reason: str) -> None:
    try:
        admin.create_partitions({name: partitions})
    except errors.InvalidPartitionsError:
        return  # Another worker was first.
    except (*_FORBIDDEN, *_REFUSED):
        raise BrokerError(f"{reason}: raise {name} to {partitions}") from None
    log.warning("raised %s to %d partitions, because %s", name, partitions, reason)
