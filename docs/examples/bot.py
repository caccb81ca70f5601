"""Evicts the pods that inferwatch says are safe to restart. Without --evict, Kubernetes only checks each eviction."""

import argparse
import asyncio
import json
import math
import os
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from aiohttp import ClientConnectorError, ClientError
from kafka import KafkaConsumer, TopicPartition
from kubernetes_asyncio import client, config

Data = dict[str, Any]

REMEMBERED_INCIDENTS = 100_000
# The breaker. A fault that restarts do not cure must not cost a pod after a pod.
MOST_EVICTIONS, BREAKER_SECONDS = 3, 3600
RETRY_SECONDS = 60
SETTLE_SECONDS = 300  # For a pod to go, and for its successor to be listed.
# A worker confirms each open incident every minute, on new samples. On older ones the pod may have recovered.
EXPIRY_SECONDS, FRESH_SECONDS = 900, 180
PATTERN_KEYS = ("pod", "node", "model", "namespace", "cluster", "role")
ODD_RECORD = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def fits(match: dict[Any, Any], names: dict[Any, Any]) -> bool:
    patterns = PATTERN_KEYS if match.get("patterns") else ()
    return all(
        names.get(key) == text or (key in patterns and names.get(key) and fnmatchcase(str(names[key]), str(text)))
        for key, text in match.items()
        if key != "patterns"
    )


class Bot:
    def __init__(self, is_dry_run: bool) -> None:
        self.is_dry_run = is_dry_run
        self.highest_sequence: OrderedDict[str, int] = OrderedDict()
        self.open: dict[str, Data] = {}
        self.sampled_at: dict[str, float] = {}
        self.held_back: set[str] = set()
        self.next_try_at: dict[str, float] = {}
        self.evicted_at: list[float] = []
        self.silences: dict[str, tuple[datetime, datetime, dict[Any, Any]]] = {}

    def take(self, value: bytes | None, age_seconds: float = 0) -> None:
        """An event can come twice, and after a crash an old one can follow a newer one."""
        with suppress(*ODD_RECORD):  # A deletion, or no finding at all.
            event = json.loads(value or b"")
            data, expiry = event["data"], event.get("expirytime")
            incident, sequence, summary = data["incident_id"], data["sequence"], data["summary"]
            left = (datetime.fromisoformat(expiry) - datetime.now(UTC)).total_seconds() if expiry else EXPIRY_SECONDS
            if left < 0 or sequence < (highest := self.highest_sequence.get(incident, -1)):
                return
            if sequence > highest:
                # repr, as the summary holds names from other people's labels.
                print(data["status"], data["severity"], repr(summary), flush=True)
                self.highest_sequence[incident] = sequence
                if len(self.highest_sequence) > REMEMBERED_INCIDENTS:
                    self.highest_sequence.popitem(last=False)
            elif not expiry:
                return  # Only the open topic has news under an old sequence: how fresh it is, and if it is still safe.
            self.open[incident] = data
            self.sampled_at[incident] = time.monotonic() - max(age_seconds, EXPIRY_SECONDS - left)
            if data["status"] == "resolved":
                for kept in (self.open, self.sampled_at, self.next_try_at):
                    kept.pop(incident, None)

    def take_silence(self, key: bytes | None, value: bytes | None) -> None:
        """An acknowledgement counts too: someone is at work on that pod. An odd record ends neither."""
        with suppress(*ODD_RECORD):
            if value is None:
                del self.silences[(key or b"").decode()]
            else:
                silence = json.loads(value)
                match = {name: text for name, text in silence["match"].items() if text is not None}
                labels = {("label", name): text for name, text in match.pop("labels", {}).items()}
                ends_at = datetime.fromisoformat(silence["ends_at"]).astimezone()
                # Only a scheduled silence waits for its start. Another holds at once, whatever its writer's clock says.
                start = silence["starts_at"] if silence.get("scheduled_at") else "2000-01-01"
                starts_at = datetime.fromisoformat(start).astimezone()
                if silence.get("kind") != "wrong":
                    self.silences[silence["id"]] = ends_at, starts_at, match | labels
            self.next_try_at = {name: at for name, at in self.next_try_at.items() if name not in self.held_back}
            self.held_back.clear()

    def is_silenced(self, data: Data) -> bool:
        self.silences = {key: each for key, each in self.silences.items() if each[0] > datetime.now(UTC)}
        labels = data["group"].get("labels", {}) | data.get("labels", {})
        names = data | data["group"] | {("label", name): text for name, text in labels.items()}
        return any(fits(match, names) for _, start, match in self.silences.values() if start <= datetime.now(UTC))

    def act(self) -> None:
        """One pod at a time: each eviction changes what is safe."""
        now = time.monotonic()
        self.evicted_at = [at for at in self.evicted_at if now - at < BREAKER_SECONDS]
        if self.evicted_at and (len(self.evicted_at) >= MOST_EVICTIONS or now - self.evicted_at[-1] < SETTLE_SECONDS):
            return
        for incident, data in self.open.items():
            if now < self.next_try_at.get(incident, 0) or now - self.sampled_at[incident] > FRESH_SECONDS:
                continue
            try:
                if not self.is_safe(data):
                    continue
                is_silenced = self.is_silenced(data)
            except ODD_RECORD:
                continue
            self.next_try_at[incident] = now + RETRY_SECONDS
            if is_silenced:
                print("silenced", repr(data["pod"]), flush=True)
                self.held_back.add(incident)
                continue
            if asyncio.run(evict(data, self.is_dry_run)):
                self.next_try_at[incident] = now + BREAKER_SECONDS
                self.evicted_at.append(now)
            return  # It may have taken a while, so the news comes first.

    def is_safe(self, data: Data) -> bool:
        action, target = data.get("action") or {}, data.get("target") or {}
        # While no samples arrive, what was safe is no longer known to be.
        is_blind = any(
            other.get("cause") == "no_rounds" and other.get("group") == data["group"] for other in self.open.values()
        )
        is_in_kubernetes = bool(target.get("uid") and data["group"]["namespace"] and action["pod"] == data["pod"])
        return action.get("kind") == "restart_pod" and action["safe"] is True and is_in_kubernetes and not is_blind


def age_of(record: Any, is_dry_run: bool) -> float:
    """Seconds since the samples behind a record were taken. That it has only just been written says nothing."""
    with suppress(*ODD_RECORD):
        headers, since_written = dict(record.headers), time.time() - record.timestamp / 1000
        if is_dry_run and headers.get("rehearsal") == b"true":
            return since_written
        if "age_ms" in headers:
            return since_written + int(headers["age_ms"]) / 1000
        event = json.loads(record.value)
        return (
            since_written if "expirytime" in event else time.time() - datetime.fromisoformat(event["time"]).timestamp()
        )
    return math.inf


async def evict(data: Data, is_dry_run: bool) -> bool:
    """By the UID, so that a successor of the same name is spared. A disruption budget can refuse it."""
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        config.load_incluster_config()
    else:
        await config.load_kube_config()
    pod, namespace = data["action"]["pod"], data["group"]["namespace"]
    options = client.V1DeleteOptions(preconditions=client.V1Preconditions(uid=data["target"]["uid"]))
    if is_dry_run:
        options.dry_run = ["All"]
    eviction = client.V1Eviction(metadata=client.V1ObjectMeta(name=pod, namespace=namespace), delete_options=options)
    try:
        async with client.ApiClient() as api, asyncio.timeout(RETRY_SECONDS):
            await client.CoreV1Api(api).create_namespaced_pod_eviction(pod, namespace, eviction)
    except (client.ApiException, ClientConnectorError, ValueError) as error:
        print("refused", repr(pod), getattr(error, "reason", type(error).__name__), flush=True)
        return False
    except (ClientError, OSError) as error:
        print("no answer for", repr(pod), type(error).__name__, flush=True)
        return True  # It may have happened, so the next pod waits.
    print("would evict" if is_dry_run else "evicted", repr(pod), flush=True)
    return True


def places_of(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    while topic not in consumer.topics():
        time.sleep(1)
    return [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]


def records_up_to(consumer: KafkaConsumer, ends: dict[TopicPartition, int]) -> Iterator[Any]:
    while any(consumer.position(place) < end for place, end in ends.items()):
        yield from (record for batch in consumer.poll(500).values() for record in batch)


def follow(consumer: KafkaConsumer, starts: dict[TopicPartition, int]) -> None:
    consumer.assign(list(starts))
    for place, offset in starts.items():
        consumer.seek(place, offset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brokers")
    parser.add_argument("prefix", nargs="?", default="inferwatch")
    parser.add_argument("--evict", action="store_true")
    options = parser.parse_args()
    bot = Bot(not options.evict)
    consumer = KafkaConsumer(
        bootstrap_servers=options.brokers, auto_offset_reset="earliest", allow_auto_create_topics=False
    )
    alerts, open_now = (places_of(consumer, f"{options.prefix}.{name}") for name in ("alerts", "open"))
    starts = consumer.end_offsets(alerts)

    consumer.assign(open_now)
    for record in {each.key: each for each in records_up_to(consumer, consumer.end_offsets(open_now))}.values():
        bot.take(record.value, age_of(record, bot.is_dry_run))
    print("following", flush=True)

    # The open topic as well: it may have been a moment behind, or its records expired while no worker ran.
    starts |= {place: consumer.position(place) for place in open_now}
    follow(consumer, starts)
    silences = TopicPartition(f"{options.prefix}.silences", 0)
    while True:
        # The topic is made by whoever first needs it.
        if silences not in starts and silences.topic in consumer.topics():
            starts = {place: consumer.position(place) for place in starts} | consumer.beginning_offsets([silences])
            follow(consumer, starts)
        # It acts only on the present, as a later event may take back what an earlier one allowed.
        for record in records_up_to(consumer, consumer.end_offsets(list(starts))):
            if record.topic == silences.topic:
                bot.take_silence(record.key, record.value)
            else:
                bot.take(record.value, age_of(record, bot.is_dry_run))
        bot.act()
        time.sleep(1)


if __name__ == "__main__":
    main()
