"""How fast each launch of one config ran, in a form that does not depend on its prompts."""

import math
from collections.abc import Sequence
from statistics import fmean

from spectune.core.measurement import LoadRun
from spectune.stats.speed import step_time_ms


def log_paces(launches: Sequence[Sequence[LoadRun]]) -> list[float]:
    """Each launch, given as a run for each load, against the mean of them all."""
    at_loads = [_slownesses(runs) for runs in zip(*launches, strict=True)]
    weights = [run.load.weight for run in launches[0]]
    return [-fmean(list(map(math.log, own)), weights) for own in zip(*at_loads, strict=True)]


def _slownesses(runs: Sequence[LoadRun]) -> list[float]:
    """Of steps and of prefills, each by its share of the time. A launch can be slow in one alone."""
    samples = [sample for run in runs for sample in run.samples]
    share = sum(s.ttft_ms for s in samples) / sum(s.e2e_ms for s in samples)
    steps_ms, prefills_ms = list(map(step_time_ms, runs)), _prefills_ms(runs)
    step_ms, prefill_ms = fmean(steps_ms) or 1, fmean(prefills_ms) or 1
    return [
        max((1 - share) * step / step_ms + share * prefill / prefill_ms, 1e-3)
        for step, prefill in zip(steps_ms, prefills_ms, strict=True)
    ]


def _prefills_ms(runs: Sequence[LoadRun]) -> list[float]:
    """Each run's mean time to a first token, had its prompts been as long as those of all the runs."""
    sizes = [fmean(s.prompt_tokens for s in run.samples) for run in runs]
    times_ms = [fmean(s.ttft_ms for s in run.samples) for run in runs]
    deviations = [
        (s.prompt_tokens - size, s.ttft_ms - ms)
        for run, size, ms in zip(runs, sizes, times_ms, strict=True)
        for s in run.samples
    ]
    size, ms = fmean(sizes), fmean(times_ms)
    slope = sum(x * y for x, y in deviations) / (sum(x * x for x, _ in deviations) or 1)
    # The share of a prefill that grows with its prompt.
    growing = min(max(slope * size / ms, 0.0), 1.0) if size and ms else 0.0
    return [
        own_ms / (1 - growing + growing * own / (size or 1))
        for own, own_ms in zip(sizes, times_ms, strict=True)
    ]
