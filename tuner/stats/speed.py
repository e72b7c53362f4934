"""Speeds, and ratios of speeds with their intervals, from per-request samples."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from spectune.core.goal import Goal, Objective
from spectune.core.measurement import LoadRun, Sample

#: The least relative standard deviation assumed between two launches of one config.
LAUNCH_NOISE = 0.02
Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """The logarithm of a speed or of a ratio of speeds, with what each conversation adds to its error."""

    log_value: float
    influence: dict[int, float]
    conversations: int

    @property
    def value(self) -> float:
        return math.exp(self.log_value)

    @property
    def error(self) -> float:
        """The relative standard error that comes from which prompts were sent."""
        squares = sum(part * part for part in self.influence.values())
        return math.sqrt(squares * self.conversations / max(self.conversations - 1, 1))

    def margin(self, launch_error: float = 0.0) -> float:
        quantile = float(stdtrit(max(self.conversations - 1, 1), 0.975))
        return math.hypot(quantile * self.error, Z_95 * launch_error)


@dataclass(frozen=True)
class Ratio:
    """A ratio of speeds with its 95% interval."""

    value: float
    low: float
    high: float


EVEN = Ratio(1.0, 1.0, 1.0)


def combine(weighted: Sequence[tuple[float, Estimate]]) -> Estimate:
    """A weighted sum. Errors from one conversation cancel or add, which is what pairs two launches."""
    influence: defaultdict[int, float] = defaultdict(float)
    for weight, estimate in weighted:
        for conversation, part in estimate.influence.items():
            influence[conversation] += weight * part
    log_value = sum(weight * estimate.log_value for weight, estimate in weighted)
    return Estimate(log_value, dict(influence), min(estimate.conversations for _, estimate in weighted))


def _speed_at_load(run: LoadRun, objective: Objective) -> Estimate:
    # Tokens over latency is the speed of one request. By Little's law, times the streams it is the throughput
    # at full load, with no ramp-up or drain in it. Arrivals fix the throughput, so there it counts alone.
    streams = 1 if objective == "latency" else run.load.concurrency or 1
    return ratio_of_sums(run, [(streams * max(s.output_tokens, 1), s.e2e_ms / 1000) for s in run.samples])


def ratio_of_sums(run: LoadRun, terms: Sequence[tuple[float, float]]) -> Estimate:
    """`terms` holds a numerator and a denominator for each sample."""
    above, below = (sum(column) for column in zip(*terms, strict=True))
    groups = [sample.conversation for sample in run.samples]
    if len(set(groups)) == 1:
        # One conversation has no spread of its own, so its requests stand in for conversations.
        groups = [-1 - position for position in range(len(groups))]
    influence: defaultdict[int, float] = defaultdict(float)
    for group, (own_above, own_below) in zip(groups, terms, strict=True):
        influence[group] += own_above / above - own_below / below
    return Estimate(math.log(above / below), dict(influence), len(influence))


def speed(runs: Sequence[LoadRun], goal: Goal) -> Estimate:
    """Tokens a second: the weighted geometric mean over the load levels."""
    total = sum(run.load.weight for run in runs)
    return combine([(run.load.weight / total, _speed_at_load(run, goal.objective)) for run in runs])


def gain(runs: Sequence[LoadRun], reference: Sequence[LoadRun], goal: Goal) -> Estimate:
    return combine([(1, speed(runs, goal)), (-1, speed(reference, goal))])


def paired_gain(runs: Sequence[LoadRun], reference: Sequence[LoadRun], goal: Goal) -> Estimate:
    """The gain on the prompts that both sides got to."""
    pairs = [
        (_keep_shared(run, other), _keep_shared(other, run))
        for run, other in zip(runs, reference, strict=True)
    ]
    return gain([run for run, _ in pairs], [other for _, other in pairs], goal)


def _keep_shared(run: LoadRun, other: LoadRun) -> LoadRun:
    shared = {(sample.conversation, sample.turn) for sample in other.samples}
    kept = tuple(sample for sample in run.samples if (sample.conversation, sample.turn) in shared)
    return replace(run, samples=kept or run.samples)


def interval(pairs: Sequence[Estimate]) -> Ratio:
    """The mean gain of one or more pairs of launches, with noise from prompts and from launches."""
    mean = combine([(1 / len(pairs), pair) for pair in pairs])
    pair_noise = math.sqrt(2) * LAUNCH_NOISE
    if len(pairs) > 1:
        scatter = np.var([pair.log_value for pair in pairs], ddof=1) - np.mean([p.error**2 for p in pairs])
        pair_noise = math.sqrt(max(pair_noise**2, float(scatter)))
    margin = mean.margin(pair_noise / math.sqrt(len(pairs)))
    return Ratio(mean.value, mean.value * math.exp(-margin), mean.value * math.exp(margin))


def throughput(run: LoadRun) -> float:
    """Output tokens a second."""
    if run.load.request_rate is None:
        return _speed_at_load(run, "throughput").value
    ends = [sample.due_s + sample.e2e_ms / 1000 for sample in run.samples]
    rate = run.load.request_rate
    if run.overloaded and max(ends) > min(ends):
        rate = min(rate, (len(ends) - 1) / (max(ends) - min(ends)))
    return rate * sum(sample.output_tokens for sample in run.samples) / len(run.samples)


def requests_in_flight(run: LoadRun) -> float:
    """For arrivals, the mean by Little's law."""
    return run.load.concurrency or (run.load.request_rate or 0) * fmean(s.e2e_ms / 1000 for s in run.samples)


def latencies_ms(samples: Sequence[Sample], metric: str) -> list[float]:
    return [value for sample in samples if (value := getattr(sample, f"{metric}_ms")) is not None]
