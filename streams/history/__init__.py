"""What is remembered for weeks: incidents, the samples around them, and each group's hours."""

# Five whole weeks, and the day that is under way.
KEPT_DAYS = 36
