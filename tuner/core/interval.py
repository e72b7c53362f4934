"""A ratio of speeds, with how far it can be trusted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    """A ratio with its 95% interval."""

    value: float
    low: float
    high: float


EVEN = Interval(1.0, 1.0, 1.0)
