"""A Faust application with its hazardous defaults replaced."""

from functools import partial
from pathlib import Path

import aiokafka.client
import faust
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest
from faust.app import BootStrategy
from faust.auth import OAuthCredentials, SASLCredentials, SSLCredentials
from faust.types.auth import CredentialsT
from mode import CrashingSupervisor
from mode.utils.queues import FlowControlEvent

from streams.detect.batching import scheduler_that_batches
from streams.errors import InputError
from streams.kafka.settings import KafkaSettings
from streams.kafka.tokens import tokens_for
from streams.threads import in_daemon_thread

_SESSION_SECONDS = 10  # How long a killed worker's partitions wait for a survivor.
_REQUEST_SECONDS = 20
_COMMIT_SECONDS = 3600  # No offset is committed, so the timers that would do that need not run.

# Otherwise a broker would create a deleted topic with its own defaults as soon as the worker asks for it. With one
# partition, groups would move and page again before any repair, and adding replicas takes rights on the whole cluster.
# aiokafka has no setting for this.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


class _FlowControl(FlowControlEvent):
    def resume(self) -> None:
        """Resuming empties the queues, and Faust resumes once more when samples are flowing after a recovery.

        Only a later record would show the gap, and a partition may get none.
        """
        if not self.is_active():
            super().resume()


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings) -> None:
        self._tokens, self._extensions = tokens_for(settings), settings.sasl_extensions

    async def token(self) -> str:
        try:
            return await in_daemon_thread(self._tokens.current)
        except InputError as error:
            # aiokafka tries again after this error, and any other ends its background tasks.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


def create_app(settings: KafkaSettings, partitions: int, data_folder: Path) -> faust.App:
    app = faust.App(
        f"{settings.topic_prefix}.detect",
        broker=[f"kafka://{address}" for address in settings.brokers],
        broker_client_id="inferwatch",
        broker_credentials=_credentials(settings),
        broker_session_timeout=_SESSION_SECONDS,
        broker_heartbeat_interval=2,
        broker_rebalance_timeout=_SESSION_SECONDS,
        broker_request_timeout=_REQUEST_SECONDS,
        broker_commit_interval=_COMMIT_SECONDS,
        ConsumerScheduler=scheduler_that_batches(settings.samples_topic),
        # Records hold up to 50 pods each, so behind a backlog Faust's defaults would unpack gigabytes at once.
        stream_buffer_maxsize=16,
        broker_max_poll_records=64,
        stream_recovery_delay=0,
        consumer_auto_offset_reset="earliest",
        producer_acks=-1,
        # Checkpoints are compressed already, and anybody's client must be able to read the findings.
        producer_compression_type=None,
        producer_request_timeout=_REQUEST_SECONDS,
        producer_max_batch_size=256 * 1024,
        key_serializer="raw",
        value_serializer="raw",
        store="memory://",
        datadir=data_folder,
        table_standby_replicas=0,
        topic_partitions=partitions,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        # By default an error in an agent skips its record.
        agent_supervisor=CrashingSupervisor,
    )
    app.flow_control = _FlowControl(loop=app.loop)
    # Faust's monitor would wake every second to work out statistics that nothing here reads.
    app.boot_strategy = BootStrategy(app, enable_sensors=False)
    return app


def _credentials(settings: KafkaSettings) -> CredentialsT | None:
    context = settings.ssl_context() if settings.uses_tls else None
    if settings.uses_tokens:
        return OAuthCredentials(oauth_cb=_TokenProvider(settings), ssl_context=context)
    if settings.uses_sasl:
        return SASLCredentials(
            username=settings.username,
            password=settings.sasl_password(),
            mechanism=settings.sasl_mechanism,
            ssl_context=context,
        )
    return SSLCredentials(context) if context else None
