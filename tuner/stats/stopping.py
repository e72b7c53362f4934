"""When a load level has been measured enough."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from spectune.core.goal import Goal
from spectune.core.measurement import LoadRun
from spectune.profiles.profile import Load
from spectune.stats.limits import requests_to_judge
from spectune.stats.speed import interval, latencies_ms, paired_gain, speed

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

    def __call__(self, run: LoadRun, elapsed_s: float) -> Stop | None:
        """Judge the requests sent first, all finished, so that short replies are not favoured."""
        count = len(run.samples)
        if count < fewest_requests(run.load):
            return None
        if run.load.request_rate and is_queue_growing(run):
            return Stop.OVERLOADED
        if self.rival and not self.effort.may_prune:
            # The second of a confirming pair runs the very requests of the first.
            return Stop.ENOUGH if count >= len(self.rival.samples) else None
        if run.load.request_rate and not _spans_enough(run):
            return None
        versus = paired_gain([run], [self.rival], self.goal) if self.rival else None
        if versus and interval([versus]).high < _LOSING_RATIO:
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
        for_limits = map(requests_to_judge, self.goal.limits)
        structured = any(sample.well_formed is not None for sample in run.samples)
        for_load = 3 * run.load.concurrency if run.load.concurrency else 48
        return max(12, for_load, STRUCTURED_REQUESTS * structured, *for_limits)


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
