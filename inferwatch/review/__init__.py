"""The review of a range of time: its faults, repeat offenders, queues and idle capacity."""
