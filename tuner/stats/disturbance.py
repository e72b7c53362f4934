"""Noticing a stall among timed requests, and choosing among the takes of a load.

What looks like a stall can be the traffic's own: a long prefill, or a parser that holds tokens back. So
nothing is dropped from a measurement. The load is measured again, and a wait that comes back is kept.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from statistics import median

from spectune.core.measurement import LoadRun, Sample
from spectune.stats.speed import keep, steps_of

MOST_TAKES = 3
_LEAST_STALL_MS = 250.0
#: A wait is a stall from this many times what it should take.
_STALL_FACTOR = 3
#: Stalls below this share of a load's time do not pay for a retake.
_HARMLESS_SHARE = 0.01
_SAME_WAIT = 0.04


def _stalls_ms(run: LoadRun) -> dict[int, float]:
    """The time lost by each sample that stalled, by its position."""
    samples, steps = run.samples, steps_of(run)
    step_ms = median([(s.e2e_ms - s.ttft_ms) / n for s, n in zip(samples, steps, strict=True) if n] or [0.0])
    ttft_ms, prompt = median(s.ttft_ms for s in samples), max(median(s.prompt_tokens for s in samples), 1)
    prefills_ms = [ttft_ms * max(1.0, sample.prompt_tokens / prompt) for sample in samples]
    others_ms = 0.0 if run.load.concurrency == 1 else max(prefills_ms)
    stalls = {}
    for position, (sample, count, prefill_ms) in enumerate(zip(samples, steps, prefills_ms, strict=True)):
        waits = [(sample.e2e_ms - sample.ttft_ms, count * step_ms + others_ms)]
        # A tool call's parser holds tokens back, and arrivals queue for their first.
        if sample.well_formed is None:
            waits.append((sample.longest_gap_ms, 2 * step_ms + others_ms))
        if run.load.concurrency:
            waits.append((sample.ttft_ms, prefill_ms + others_ms))
        lost = [took - usual for took, usual in waits if took > _LEAST_STALL_MS + _STALL_FACTOR * usual]
        if lost:
            stalls[position] = max(lost)
    return stalls


def without_stalls(run: LoadRun) -> LoadRun:
    stalls = _stalls_ms(run)
    steady = [position for position in range(len(run.samples)) if position not in stalls]
    return keep(run, steady) if stalls and steady else run


def _request(sample: Sample) -> tuple[int, int]:
    return sample.conversation, sample.turn


def _came_back(waits_ms: Sequence[float]) -> bool:
    """Chance can stall one request twice, but rarely for as long, or every time."""
    alike = (math.isclose(one, other, rel_tol=_SAME_WAIT) for one, other in combinations(waits_ms, 2))
    return len(waits_ms) >= MOST_TAKES or any(alike)


def _new_stall(run: LoadRun, takes: Sequence[LoadRun]) -> str | None:
    waits = defaultdict(list)
    for take in takes:
        for position, ms in _stalls_ms(take).items():
            waits[_request(take.samples[position])].append(ms)
    stalls = _stalls_ms(run).items()
    new = [ms for position, ms in stalls if not _came_back(waits[_request(run.samples[position])])]
    if sum(new) <= _HARMLESS_SHARE * sum(sample.e2e_ms for sample in run.samples):
        return None
    return f"a stream stalled for {max(new) / 1000:.1f} s"


def _spliced(run: LoadRun, other: LoadRun) -> LoadRun:
    """Each request that stalled in `run` is replaced by the other take's, if that was quicker."""
    samples, acceptance = list(run.samples), list(run.acceptance)
    positions = {_request(sample): at for at, sample in enumerate(other.samples)}
    for at in _stalls_ms(run):
        twin = positions.get(_request(samples[at]))
        if twin is not None and other.samples[twin].e2e_ms < samples[at].e2e_ms:
            samples[at] = other.samples[twin]
            if acceptance and other.acceptance:
                acceptance[at] = other.acceptance[twin]
    return replace(run, samples=tuple(samples), acceptance=tuple(acceptance))


def settle(takes: Sequence[LoadRun], *, may_retake: bool = True) -> LoadRun | None:
    """The take of a load to keep, or None if it should be measured again."""
    *earlier, run = takes
    # Where stalls are frequent no take is free of them. Under arrivals, one delays later requests too.
    if run.load.concurrency and not run.disturbance and _new_stall(run, takes):
        usable = sorted((take for take in takes if not take.disturbance), key=lambda take: len(take.samples))
        run = reduce(_spliced, usable)
    disturbance = run.disturbance or _new_stall(run, takes)
    # A client that is saturated twice will be so every time.
    newly_saturated = takes[-1].client_saturated and not any(take.client_saturated for take in earlier)
    if (disturbance or newly_saturated) and may_retake and len(takes) < MOST_TAKES:
        return None
    return replace(run, disturbance=disturbance, retakes=len(earlier))
