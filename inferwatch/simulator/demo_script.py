"""The demo's fleet, and what happens to it when."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

from inferwatch.simulator.deployment import Deployment
from inferwatch.simulator.engine import EngineSpec
from inferwatch.simulator.pod import SimulatedPod
from inferwatch.simulator.traffic import Traffic

LENGTH_SECONDS = 540
# The endless script begins this long before the present, so that its first faults have been found by now.
HEAD_START_SECONDS = 330

# The seconds at which the hang, the imbalance and the queue each begin and end. These come one after another.
_ONCE = (30, 130, 160, 250, 330, 415)
# In the endless script each fault lasts until the next has been found, so that some incident is always open.
_OVERLAPPING = (240, 930, 30, 480, 830, 1160)
# The incident of a fault that returns within ten minutes stays open between its returns, and would never close.
_CYCLE_SECONDS = 1200


class Step(NamedTuple):
    at_seconds: int
    description: str
    act: Callable[[], None]


def create_script(is_endless: bool = False) -> tuple[list[Deployment], Iterator[Step]]:
    """Returns the demo's deployments, and the steps of its script in order of time."""
    chat = Deployment("chat", Traffic(4.5), EngineSpec(max_num_seqs=64)).add_pods(3)
    code = Deployment("code", Traffic(4.0), EngineSpec(max_num_seqs=64), routing="random").add_pods(3)
    search = Deployment("search", Traffic(0.6), EngineSpec(max_num_seqs=8)).add_pods(1)

    def hang(pod: SimulatedPod, is_hung: bool) -> None:
        pod.engines[0].is_hung = is_hung

    def pin(pod: SimulatedPod, weight: float) -> None:
        pod.weight = weight

    def load(requests_per_second: float) -> None:
        search.traffic.requests_per_second = requests_per_second

    def steps_of(cycle: int) -> list[Step]:
        hung, favoured = chat.pods[(1 + cycle) % 3], code.pods[(2 + cycle) % 3]
        changes = [
            (f"the engine of {hung.name} hangs", partial(hang, hung, True)),
            (f"the engine of {hung.name} resumes", partial(hang, hung, False)),
            (f"the router starts to favour {favoured.name}", partial(pin, favoured, 12)),
            ("the router spreads its load again", partial(pin, favoured, 1)),
            ("traffic to search-0 more than triples", partial(load, 2.1)),
            ("traffic to search-0 falls back", partial(load, 0.3)),
        ]
        timed = zip(_OVERLAPPING if is_endless else _ONCE, changes, strict=True)
        return sorted(Step(cycle * _CYCLE_SECONDS + seconds, *change) for seconds, change in timed)

    return [chat, code, search], (step for cycle in (count() if is_endless else [0]) for step in steps_of(cycle))
