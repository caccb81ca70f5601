"""Arranges a group's hours by day, for the picture from which an autoscaler's floor is set."""

from datetime import date
from typing import NamedTuple

from inferwatch.review.model import ReviewedGroup, ReviewedHour

HOURS_A_DAY = 24
# A request waits for a moment now and then on any server.
NOTABLE_QUEUED_MINUTES = 5


class Week(NamedTuple):
    # None is an hour outside the range.
    days: dict[date, list[ReviewedHour | None]]
    # The most replicas that were needed at each hour of the day.
    floors: list[int | None]
    most_requests: int


def week_of(group: ReviewedGroup) -> Week:
    days: dict[date, list[ReviewedHour | None]] = {}
    floors: list[int | None] = [None] * HOURS_A_DAY
    for hour in group.hours:
        days.setdefault(hour.start.date(), [None] * HOURS_A_DAY)[hour.start.hour] = hour
        if hour.replicas_needed:
            floors[hour.start.hour] = max(floors[hour.start.hour] or 0, hour.replicas_needed)
    return Week(days, floors, max((hour.requests or 0 for hour in group.hours), default=0))


def has_queued(hour: ReviewedHour) -> bool:
    return (hour.queued_minutes or 0) >= NOTABLE_QUEUED_MINUTES
