"""The exit statuses that several commands share."""

BAD_INPUT = 2
DETECTOR_ERROR = 3
INTERRUPTED = 130
