"""`inferwatch`, with a way to die at the worst moments, which a kill from outside would seldom hit.

After SIGUSR1 a worker dies just before it next sends findings. After SIGUSR2, just before it next
writes a checkpoint's manifest. The environment can take out a safeguard, to show that the run then fails.
"""

import os
import signal

from inferwatch.cli import main
from streams.detect.agent import DetectAgent
from streams.notify import folding
from streams.notify.lease import Lease

BREAK_ORDER = "CHAOS_CHECKPOINT_BEFORE_ACK"
NO_LEASE_CHECK = "CHAOS_NO_LEASE_CHECK"
_real_send = DetectAgent._send
_armed = set()


async def _send(self, records, partition=None):
    for topic, key, value, _ in records:
        is_finding, is_manifest = topic.endswith(".alerts"), value and key and key.endswith(b"/manifest")
        if (signal.SIGUSR1 in _armed and is_finding) or (signal.SIGUSR2 in _armed and is_manifest):
            os.kill(os.getpid(), signal.SIGKILL)
    await _real_send(self, records, partition)


async def _process_in_the_wrong_order(self, owned, stored, ends_batch):
    owned.partition.apply(stored)
    if owned.partition.outbox:
        await self._save(owned)
        await self._deliver(owned.dispatch.outbox_records)
        owned.partition.outbox.clear()


if __name__ == "__main__":
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda received, _: _armed.add(received))
    DetectAgent._send = _send
    # A storm's second digest stays open for five minutes, and the run waits only 90 s for its last pages.
    folding._LINGER_SECONDS = 20
    if os.environ.get(BREAK_ORDER):
        DetectAgent._process = _process_in_the_wrong_order
    if os.environ.get(NO_LEASE_CHECK):
        Lease.holds = property(lambda _: True)
    main()
