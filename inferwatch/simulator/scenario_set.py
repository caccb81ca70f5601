"""Several named models that run side by side, of which one may have a fault."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from inferwatch.simulator.scenario import Scenario
from inferwatch.simulator.world import Shape, SimulatedTarget
from streams.errors import InputError

# It goes into label values as it is.
_MODEL_NAME = re.compile(r"[A-Za-z0-9][\w./:@+-]{0,199}", re.A)


class ScenarioSet:
    """The models share nothing. The first scenario has the given seed and the fault, and each other the next seed."""

    def __init__(
        self, models: Sequence[str], shape: Shape, fault_name: str | None, interval_seconds: int, seconds: int | None
    ) -> None:
        for name in (each for each in models if not _MODEL_NAME.fullmatch(each)):
            raise InputError(f"{name!r} cannot be a model's name: use letters, digits and any of ._/:@+-")
        shapes = [replace(shape, model=name, seed=shape.seed + index) for index, name in enumerate(models)]
        self.first = Scenario(shapes[0], fault_name, interval_seconds, seconds)
        self._all = [self.first, *(Scenario(each, None, interval_seconds, self.first.seconds) for each in shapes[1:])]
        name, count = Counter(each.name for each in self.targets_at(0)).most_common(1)[0]
        if count > 1:
            raise InputError(f"two models would each have a pod named {name}; give the models names that differ more")

    def targets_at(self, second: float) -> list[SimulatedTarget]:
        """Runs every model until that second."""
        for each in self._all:
            each.world.run_until(second)
        return [target for each in self._all for target in each.world.targets()]

    def scrapes(self) -> Iterator[tuple[int, list[SimulatedTarget], list[SimulatedTarget]]]:
        """Yields each round's second, its targets, and the targets that have left since the previous round."""
        for rounds in zip(*(each.scrapes() for each in self._all), strict=True):
            seconds, targets, departed = zip(*rounds, strict=True)
            yield seconds[0], list(chain(*targets)), list(chain(*departed))

    def truth(self) -> dict[str, Any]:
        """Returns the truth file. Among several models, only the model with the fault may have incidents."""
        truth, world = self.first.truth(), self.first.world
        if others := [each.world.shape.model for each in self._all[1:]]:
            truth["about"] += f" Beside it, without a fault: {', '.join(others)}."
            # A fault of the cluster's nodes belongs to no model.
            for entry in () if world.cluster else (*truth["expect"], *truth["allow"]):
                entry["model"] = world.shape.model
        return truth
