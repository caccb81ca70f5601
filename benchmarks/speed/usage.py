"""What a process has used, as Linux counts it."""

import os
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LOOK_EVERY_SECONDS = 0.2


class Usage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # The clock that `clock_getcpuclockid` gives, which Python lacks.


def memory_megabytes(pid: int, is_peak: bool = True) -> float:
    found = re.search(rf"{'VmHWM' if is_peak else 'VmRSS'}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise ProcessLookupError(f"process {pid} has ended")
    return int(found[1]) * 1024 / 1e6


def usage_of_run(command: list[str]) -> Usage:
    """Runs a command to its end, which must be a success."""
    peak_megabytes = 0.0
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as child:
        # The peak that the kernel reports at the end would include this process's memory at the time of the fork.
        while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with suppress(ProcessLookupError):
                peak_megabytes = memory_megabytes(child.pid)
            time.sleep(_LOOK_EVERY_SECONDS)
        seconds = cpu_seconds(child.pid)
        log.seek(0)
        assert child.wait() == 0, log.read()
    return Usage(seconds, peak_megabytes)
