"""The time limit, and what launches are expected to cost."""

import math
import time
from collections.abc import Sequence
from statistics import fmean

from spectune.trial.launch import Launch

#: Kept back for writing the answer.
_WRAP_UP_S = 1.5
#: A launch of confirmation measures about twice as long as one of the search.
_CONFIRMATION_MEASURING = 2.0


class Budget:
    def __init__(self, seconds: float | None, began: float) -> None:
        self._deadline = began + (math.inf if seconds is None else seconds) - _WRAP_UP_S

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()


def trial_seconds(launches: Sequence[Launch], measuring: float = 1.0) -> float:
    timed = [launch.measurement.seconds for launch in launches if launch.measurement.failure is None]
    return fmean([sum(s.values()) + (measuring - 1) * s.get("measure", 0) for s in timed] or [0.0])


def confirmation_seconds(launches: Sequence[Launch], has_incumbent: bool) -> float:
    return (3 if has_incumbent else 2) * trial_seconds(launches, _CONFIRMATION_MEASURING)
