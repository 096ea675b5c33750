"""A table's target column, as the commands and prior files take it."""

from robust_priors.tables.target import Target, read_events, read_target, with_order

__all__ = ["Target", "read_events", "read_target", "with_order"]
