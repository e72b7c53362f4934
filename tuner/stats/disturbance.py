"""Noticing a stall among timed requests, and choosing among the takes of a load.

What looks like a stall can be the traffic's own: a long prefill, or a parser that holds tokens back. So
nothing is dropped from a measurement. The load is measured again, and a wait that comes back is kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from spectune.core.measurement import LoadRun, Sample
from spectune.stats.speed import keep, steps_of

MOST_TAKES = 3
_LEAST_STALL_MS = 250.0
#: A wait is a stall from this many times what it should take.
_STALL_FACTOR = 3
#: Stalls below this share of a load's time do not pay for a retake.
_HARMLESS_SHARE = 0.01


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


def _new_stall(run: LoadRun, earlier: Sequence[LoadRun]) -> str | None:
    known = {_request(take.samples[at]) for take in earlier for at in _stalls_ms(take)}
    new = [ms for at, ms in _stalls_ms(run).items() if _request(run.samples[at]) not in known]
    if sum(new) <= _HARMLESS_SHARE * sum(sample.e2e_ms for sample in run.samples):
        return None
    return f"a stream stalled for {max(new) / 1000:.1f} s"


def _spliced(first: LoadRun, second: LoadRun) -> LoadRun:
    """The shorter take, with each request that stalled in it replaced by the other take's."""
    run, other = sorted((first, second), key=lambda take: len(take.samples))
    samples, acceptance = list(run.samples), list(run.acceptance)
    positions = {_request(sample): at for at, sample in enumerate(other.samples)}
    for at in _stalls_ms(run):
        if (twin := positions.get(_request(samples[at]))) is not None:
            samples[at] = other.samples[twin]
            acceptance[at : at + 1] = other.acceptance[twin : twin + 1]
    is_whole = len(acceptance) == len(samples)
    return replace(run, samples=tuple(samples), acceptance=tuple(acceptance) if is_whole else ())


def settle(takes: Sequence[LoadRun], *, may_retake: bool = True) -> LoadRun | None:
    """The take of a load to keep, or None if it should be measured again."""
    *earlier, last = takes
    disturbance = last.disturbance or _new_stall(last, earlier)
    # Where stalls are frequent no take is free of them. Under arrivals, one also delays the requests after it.
    if (
        disturbance
        and earlier
        and last.load.concurrency
        and not (last.disturbance or earlier[-1].disturbance)
    ):
        spliced = _spliced(earlier[-1], last)
        if all(_new_stall(spliced, [take]) is None for take in takes[-2:]):
            last, disturbance = spliced, None
    # A client that is saturated twice will be so every time.
    newly_saturated = last.client_saturated and not any(take.client_saturated for take in earlier)
    if (disturbance or newly_saturated) and may_retake and len(takes) < MOST_TAKES:
        return None
    return replace(last, disturbance=disturbance, retakes=len(earlier))
