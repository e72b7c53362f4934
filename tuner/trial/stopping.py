"""When a load level has been measured enough."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from spectune.profiles.profile import Load
from spectune.trial.measurement import LoadRun
from spectune.trial.speed import Goal, interval, paired_gain, speed

#: Broken tool calls and JSON are counted, and a count needs more replies than a speed does.
STRUCTURED_REQUESTS = 48
# Below 1, because a candidate is looked at again and again, and each look can be unlucky.
_LOSING_RATIO = 0.98


class Stop(Enum):
    ENOUGH = auto()
    LOST = auto()
    OVERLOADED = auto()


@dataclass(frozen=True)
class Effort:
    #: The relative standard error at which measuring stops.
    precision: float
    #: Measuring a load stops after this share of the launch's own time, or `least_seconds` if that is more.
    launch_share: float
    least_seconds: float
    may_prune: bool


SEARCH = Effort(precision=0.03, launch_share=0.4, least_seconds=15, may_prune=True)
CONFIRMATION = Effort(precision=0.015, launch_share=0.8, least_seconds=30, may_prune=False)


def fewest_requests(load: Load) -> int:
    return max(5, 2 * load.concurrency) if load.concurrency else 16


@dataclass(frozen=True)
class StopRule:
    goal: Goal
    effort: Effort
    seconds: float
    distinct_requests: int
    #: The same load as measured on the launch to beat.
    rival: LoadRun | None = None
    #: False for the baseline: it varies so little by prompt that its count is no guide for a drafter's.
    rival_speculates: bool = False
    may_replay: bool = True

    def __call__(self, run: LoadRun, elapsed_s: float) -> Stop | None:
        """Judge the requests sent first, all finished, so that short replies are not favoured."""
        count = len(run.samples)
        if count >= self.distinct_requests and not self.may_replay:
            return Stop.ENOUGH
        if count < fewest_requests(run.load):
            return None
        if run.load.request_rate and is_queue_growing(run):
            return Stop.OVERLOADED
        versus = paired_gain([run], [self.rival], self.goal) if self.rival else None
        if versus and self.effort.may_prune and interval([versus]).high < _LOSING_RATIO:
            return Stop.LOST
        if elapsed_s >= self.seconds:
            return Stop.ENOUGH
        if count < self._usual_requests(run):
            return None
        settled = count >= self.distinct_requests or speed([run], self.goal).error <= self.effort.precision
        if self.rival and versus and self.rival_speculates:
            settled |= count >= len(self.rival.samples) or versus.error <= self.effort.precision / 3
        return Stop.ENOUGH if settled else None

    def _usual_requests(self, run: LoadRun) -> int:
        # A percentile means little until a couple of requests lie beyond it.
        for_limits = [math.ceil(200 / max(100 - limit.percentile, 0.1)) for limit in self.goal.limits]
        structured = any(sample.well_formed is not None for sample in run.samples)
        for_load = 3 * run.load.concurrency if run.load.concurrency else 48
        return max(12, for_load, STRUCTURED_REQUESTS * structured, *for_limits)


def is_queue_growing(run: LoadRun) -> bool:
    """Whether latency climbs steadily with arrival time, as it does when arrivals outrun the server."""
    due_s = np.array([sample.due_s for sample in run.samples])
    e2e_s = np.array([sample.e2e_ms / 1000 for sample in run.samples])
    # A climb over less than a request's own duration is the server filling up, not a queue.
    if np.ptp(due_s) < np.min(e2e_s):
        return False
    (slope, _), covariance = np.polyfit(due_s, e2e_s, 1, cov=True)
    third = len(e2e_s) // 3
    doubled = np.median(e2e_s[-third:]) > 2 * np.median(e2e_s[:third])
    return bool(doubled and slope > 0.1 and slope > 5 * math.sqrt(covariance[0, 0]))
