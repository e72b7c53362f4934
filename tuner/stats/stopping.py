"""When a load, or a burst, has been measured enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from spectune.core.goal import Goal
from spectune.core.measurement import LoadRun, ReplySteps
from spectune.profiles.profile import Load
from spectune.stats.acceptance import tokens_per_step
from spectune.stats.disturbance import without_stalls
from spectune.stats.estimate import Estimate
from spectune.stats.limits import copes, good_share, requests_to_judge, within_limits
from spectune.stats.speed import gain, latencies_ms, shared_with, speed, steps_of

#: Broken tool calls and JSON are counted, and a count needs more replies than a speed does.
STRUCTURED_REQUESTS = 48
#: Ends a load or a burst that does not reach its precision, as on a machine that is never still.
MOST_SECONDS = 120.0
_USUAL_REQUESTS = 8
_USUAL_ARRIVALS = 48
_USUAL_STEPS = 200
# Well below 1, because a candidate is looked at again and again, and no two launches run alike.
LOSING_RATIO = 0.93


class Stop(Enum):
    ENOUGH = auto()
    LOST = auto()
    OVERLOADED = auto()


def fewest_requests(load: Load) -> int:
    return max(5, 2 * load.concurrency) if load.concurrency else 16


@dataclass(frozen=True)
class StopRule:
    goal: Goal
    #: The relative standard error at which measuring stops.
    precision: float
    distinct_requests: int
    seconds: float = MOST_SECONDS
    #: The same load as measured on the launch to beat or, in a pair, on the one that went first.
    rival: LoadRun | None = None
    is_pair: bool = False
    #: Whether a burst follows, which leaves only the prefill and the step time to this load.
    burst_follows: bool = False
    #: The error that will do after so many seconds.
    rough_precision: float = 0.0
    patience_s: float = math.inf

    def __call__(self, run: LoadRun, elapsed_s: float) -> Stop | None:
        """Judge the requests sent first, all finished, so that short replies are not favoured."""
        count = len(run.samples)
        if count < fewest_requests(run.load):
            return None
        if run.load.request_rate and is_queue_growing(run):
            return Stop.OVERLOADED
        if run.load.request_rate and not _spans_enough(run):
            return None
        if self.is_pair and self.rival and count < len(self.rival.samples):
            return None
        # A stall is for a retake to mend. More requests would only dilute it.
        steady = without_stalls(run)
        if self.rival and not self.is_pair and self._has_lost(steady, self.rival):
            return Stop.LOST
        if elapsed_s >= self.seconds:
            return Stop.ENOUGH
        if count < self._usual_requests(run):
            return None
        if count >= self.distinct_requests:
            return Stop.ENOUGH
        precision = max(self.precision, self.rough_precision * (elapsed_s >= self.patience_s))
        is_enough = sum(steps_of(run)) >= _USUAL_STEPS and self._is_precise(steady, precision)
        return Stop.ENOUGH if is_enough else None

    def _has_lost(self, run: LoadRun, rival: LoadRun) -> bool:
        best_case = gain([shared_with(run, rival)], [shared_with(rival, run)], self.goal).interval(0.95).high
        # A slower candidate can still have more goodput, if more of its requests are within the limits.
        to_beat = good_share(rival, self.goal) if self.goal.objective == "goodput" else 1.0
        return best_case < LOSING_RATIO * to_beat

    def _is_precise(self, run: LoadRun, precision: float) -> bool:
        by_goodput = self.goal.objective == "goodput" and copes([run], self.goal)
        if by_goodput and within_limits([run], self.goal).error > self.precision:
            return False
        own = tokens_per_step(run.acceptance) if self.burst_follows else None
        known = {run.load: Estimate(own.log_value, {})} if own else None
        if speed([run], self.goal, known).error <= precision:
            return True
        # What both sides share, such as a long prompt's prefill, leaves their ratio alone.
        return self.rival is not None and gain([run], [self.rival], self.goal, known).error <= precision

    def _usual_requests(self, run: LoadRun) -> int:
        for_limits = map(requests_to_judge, self.goal.limits)
        structured = any(sample.well_formed is not None for sample in run.samples)
        usual = _USUAL_ARRIVALS if run.load.request_rate else _USUAL_REQUESTS
        return max(usual, STRUCTURED_REQUESTS * structured, *for_limits)


def replies_wanted(known: Sequence[ReplySteps], precision: float) -> int:
    """How many more distinct replies a burst should make, for tokens per step to reach the precision."""
    estimate = tokens_per_step(known)
    if estimate is None:
        return 0
    distinct = len({(reply.conversation, reply.turn) for reply in known})
    return max(0, math.ceil(distinct * (estimate.error / precision) ** 2) - distinct)


def _service_s(run: LoadRun) -> float:
    return float(np.median([sample.e2e_ms - sample.ttft_ms for sample in run.samples])) / 1000


def _spans_enough(run: LoadRun) -> bool:
    """Arrivals over less than a couple of replies' time cannot show whether a queue builds."""
    return run.samples[-1].due_s - run.samples[0].due_s >= 2 * _service_s(run)


def is_queue_growing(run: LoadRun) -> bool:
    """Whether latency climbs steadily with arrival time, as it does when arrivals outrun the server."""
    due_s = [sample.due_s for sample in run.samples]
    third = len(due_s) // 3
    # A full server makes requests wait for their first token. One with free slots slows them all instead.
    for metric, least_climb_s in (("ttft", 0.25 * _service_s(run)), ("e2e", 0.5 * _service_s(run))):
        seconds = np.array(latencies_ms(run.samples, metric)) / 1000
        (slope, _), covariance = np.polyfit(due_s, seconds, 1, cov=True)
        climb_s = np.median(seconds[-third:]) - np.median(seconds[:third])
        if climb_s > max(least_climb_s, 0.5) and slope > max(0.05, 5 * math.sqrt(covariance[0, 0])):
            return True
    return False
