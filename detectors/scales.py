"""The few counts, shares and times that many judgements have in common. Use one of these before adding a number."""

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

# One or two of anything happen by chance: a client leaves, a transfer fails, a server dies as it starts.
SEVERAL = 3
# After more lost scrapes in a row, a pod or a scraper may be gone, and routers may have steered around the pod.
HARMLESS_LOST_SCRAPES = 2

# Two loads or rates that differ by less than this share count as equal.
SLIGHT = 0.1
# Gauges are read a moment apart, and counts of open files are off by a few, so this share counts as all of a number.
MOST = 0.8
# A gauge wavers just below its limit while it is held there.
NEARLY_ALL = 0.95
# A delay below this is lost in one step of the engine.
UNNOTICED_SECONDS = 0.05

# A verdict or a gauge that wobbles for a few rounds has not changed.
WOBBLE_MS = 20_000
# A pause for kernel compilation is over within this time, and a pod that has joined gets its share of the traffic.
SETTLE_MS = 90_000
# Within this time routers and autoscalers have reacted to a change, and every rule has seen a fault.
REACTION_MS = 5 * MINUTE_MS
# A new pod may take this long to load its model, pass its readiness probe and fill its caches.
START_MS = 10 * MINUTE_MS
# What happens later than this after a fault or a change is not put down to it.
AFTERMATH_MS = 15 * MINUTE_MS

# Lists in the state and in events are cut here, which keeps a huge group far below a Kafka record's size.
MAX_LISTED = 200
