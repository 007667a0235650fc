"""From a log to a split, and to each task's queries and targets. A user's protocol imports these names."""

lazy from bench.protocol.filters import drop_repeats
lazy from bench.protocol.protocol import Protocol, Targets
lazy from bench.protocol.rows import TEST, TRAIN, UNUSED, VALIDATION, Rows

__all__ = ["TEST", "TRAIN", "UNUSED", "VALIDATION", "Protocol", "Rows", "Targets", "drop_repeats"]
