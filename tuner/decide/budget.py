"""What launches are expected to cost, and how the time that is left is shared out."""

import math
from collections.abc import Sequence
from statistics import fmean

from spectune.core.launch import Launch
from spectune.decide.evidence import Evidence
from spectune.decide.situation import Situation

#: A launch of confirmation measures about twice as long as one of the search.
_CONFIRMATION_MEASURING = 2.0


def trial_seconds(launches: Sequence[Launch], measuring: float = 1.0) -> float:
    timed = [launch.measurement.seconds for launch in launches if launch.measurement.failure is None]
    return fmean([sum(s.values()) + (measuring - 1) * s.get("measure", 0) for s in timed] or [0.0])


def round_seconds(evidence: Evidence) -> float:
    """One round of confirmation, the least that an answer takes."""
    launches = 3 if evidence.question.incumbent else 2
    return launches * trial_seconds(evidence.launches, _CONFIRMATION_MEASURING)


def allows_search_launch(evidence: Evidence, situation: Situation) -> bool:
    needed = trial_seconds(evidence.launches)
    # Confirmation's share is held back once there may be something to confirm.
    if situation.in_flight or len(evidence.usable) > 1:
        needed += round_seconds(evidence)
    return situation.seconds_left > needed


def reserve(evidence: Evidence, situation: Situation) -> float:
    """The time that a launch, even one that hangs, must leave for confirmation."""
    left = situation.seconds_left
    if evidence.baseline is None:
        return 0.4 * left if math.isfinite(left) else 0
    needed = round_seconds(evidence)
    return needed if left > needed + 1.5 * trial_seconds(evidence.launches) else 0
