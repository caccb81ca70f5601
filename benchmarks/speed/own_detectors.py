"""What the user's detectors add to the CPU time of judging a healthy group."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from inferwatch.config import load_config
from tests.scenes import judge, pod, rounds_of

_LIMIT = 'use = "tests.own_detectors:Hog"\noptions.limit = 99\n'
_EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "slow_tokens.toml"
_SECONDS, _REPEATS = 1800, 5


def cost(folder: Path) -> Iterator[str]:
    (one := folder / "one.toml").write_text(f"[detectors.a]\n{_LIMIT}")
    (two := folder / "two.toml").write_text(f"[detectors.a]\n{_LIMIT}[detectors.b]\n{_LIMIT}")
    every = [load_config(path).rules for path in (None, one, two, _EXAMPLE)]
    yield "| Pods in the group | No detector | One that compares with a limit | Two such | The example |"
    yield "|---|---|---|---|---|"
    for pods in (3, 50):
        rounds, best = rounds_of([pod() for _ in range(pods)], _SECONDS), [math.inf] * len(every)
        for _ in range(_REPEATS):
            for place, settings in enumerate(every):
                started = time.process_time()
                judge(rounds, settings)
                best[place] = min(best[place], (time.process_time() - started) / len(rounds) / pods)
        yield f"| {pods} | {' | '.join(f'{1e6 * seconds:.0f} µs' for seconds in best)} |"
