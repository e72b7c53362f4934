"""Latency limits: who meets them, by how much others miss, and goodput."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from spectune.core.goal import Goal
from spectune.core.measurement import LoadRun, Sample
from spectune.profiles.profile import LatencyLimit, Load
from spectune.stats.estimate import Estimate, ratio_of_sums
from spectune.stats.speed import latencies_ms, over_loads


@dataclass(frozen=True)
class Miss:
    limit: LatencyLimit
    load: Load
    measured_ms: float

    @property
    def factor(self) -> float:
        return self.measured_ms / self.limit.limit_ms


def worst_miss(runs: Sequence[LoadRun], goal: Goal) -> Miss | None:
    readings = [
        Miss(limit, run.load, float(np.percentile(values, limit.percentile)))
        for run in runs
        for limit in goal.limits
        if (values := latencies_ms(run.samples, limit.metric))
    ]
    return max((miss for miss in readings if miss.factor > 1), key=lambda miss: miss.factor, default=None)


def copes(runs: Sequence[LoadRun], goal: Goal) -> bool:
    """Whether the server keeps up with every load, within every limit."""
    return not any(run.overloaded for run in runs) and worst_miss(runs, goal) is None


def clearly_fails(runs: Sequence[LoadRun], goal: Goal) -> bool:
    """Whether there is overload, or more requests over a limit than chance would put there."""
    for run, limit in itertools.product(runs, goal.limits):
        values = latencies_ms(run.samples, limit.metric)
        over = sum(value > limit.limit_ms for value in values)
        if over and bdtrc(over - 1, len(values), 1 - limit.percentile / 100) < 0.05:
            return True
    return any(run.overloaded for run in runs)


def requests_to_judge(limit: LatencyLimit) -> int:
    """A percentile means little until a couple of requests lie beyond it."""
    return math.ceil(200 / max(100 - limit.percentile, 0.1))


def _is_good(sample: Sample, goal: Goal) -> bool:
    return all((getattr(sample, f"{limit.metric}_ms") or 0) <= limit.limit_ms for limit in goal.limits)


def good_share(run: LoadRun, goal: Goal) -> float:
    """The share of output tokens that came from requests within every limit."""
    good = sum(sample.output_tokens for sample in run.samples if _is_good(sample, goal))
    return good / max(sum(sample.output_tokens for sample in run.samples), 1)


def within_limits(runs: Sequence[LoadRun], goal: Goal) -> Estimate:
    """The share of tokens that are within the limits: the weighted geometric mean over the loads."""
    return over_loads(runs, [_estimate_good_share(run, goal) for run in runs])


def _estimate_good_share(run: LoadRun, goal: Goal) -> Estimate:
    # A late request keeps a sliver of its tokens, because a share of 0 has no logarithm.
    counts = ((s.conversation, max(s.output_tokens, 1), _is_good(s, goal)) for s in run.samples)
    return ratio_of_sums(
        [(number, tokens if good else tokens / 1000, tokens) for number, tokens, good in counts]
    )


def limit_factor(runs: Sequence[LoadRun], goal: Goal) -> float:
    """What the limits take off a speed. Never zero, so that a search can climb towards meeting them."""
    if miss := worst_miss(runs, goal):
        return 0.5 / miss.factor
    if goal.objective != "goodput":
        return 1.0
    total = sum(run.load.weight for run in runs)
    return max(0.5, sum(run.load.weight * good_share(run, goal) for run in runs) / total)
