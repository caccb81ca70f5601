"""A fault for each rule and cause. Each changes the model, and the metrics follow. Its size is drawn from the seed."""

from inferwatch.simulator.faults import (
    answers,
    demand,
    gpus,
    misconfiguration,
    placement,
    queues,
    revisions,
    slowness,
    stalls,
)

# A new rule or cause goes last: the seeds of the accuracy runs follow from this order.
FAULTS = stalls.FAULTS | queues.FAULTS | slowness.FAULTS | answers.FAULTS | placement.FAULTS | revisions.FAULTS
FAULTS |= demand.FAULTS | misconfiguration.FAULTS | gpus.FAULTS
