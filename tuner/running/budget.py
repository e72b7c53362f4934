"""The time limit, and what launches are expected to cost."""

import math
import time
from collections.abc import Sequence
from statistics import fmean

from spectune.core.launch import Launch
from spectune.decide.launch_counts import expected_launches
from spectune.output.progress import clock
from spectune.planning.plan import Plan
from spectune.running.standings import Standings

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

    def allows_launch(self, plan: Plan, standings: Standings, in_flight: int) -> bool:
        needed = trial_seconds(standings.launches)
        # Confirmation's share is held back once there may be something to confirm.
        if in_flight or any(judged.usable and judged.candidate.drafter for judged in standings.judged):
            needed += _confirmation_seconds(plan, standings.launches)
        return self.seconds_left > needed

    def reserve(self, plan: Plan, standings: Standings) -> float:
        """The time that a launch, even one that hangs, must leave for confirmation."""
        left = self.seconds_left
        if standings.baseline is None:
            return 0.4 * left if math.isfinite(left) else 0
        needed = _confirmation_seconds(plan, standings.launches)
        return needed if left > needed + 1.5 * trial_seconds(standings.launches) else 0


def trial_seconds(launches: Sequence[Launch], measuring: float = 1.0) -> float:
    timed = [launch.measurement.seconds for launch in launches if launch.measurement.failure is None]
    return fmean([sum(s.values()) + (measuring - 1) * s.get("measure", 0) for s in timed] or [0.0])


def _confirmation_seconds(plan: Plan, launches: Sequence[Launch]) -> float:
    return (3 if plan.incumbent else 2) * trial_seconds(launches, _CONFIRMATION_MEASURING)


def forecast(plan: Plan, baseline: Launch) -> str:
    each = trial_seconds([baseline])
    confirmation = _confirmation_seconds(plan, [baseline])
    counts = expected_launches(plan.space.drafters, plan.options.sampler)
    low, high = (math.ceil(count / len(plan.site.places)) * each + confirmation for count in counts)
    span = " to ".join(dict.fromkeys([clock(low), clock(high)]))
    text = f"Forecast: {span} more, of which confirmation takes {clock(confirmation)}"
    if gpus := plan.site.machine.gpus_per_server:
        low, high = (gpus * ((count + 1) * each + confirmation) / 3600 for count in counts)
        text += f"; {low:.2g} to {high:.2g} GPU-hours in all"
    return f"{text}."
