"""A K for each batch size, when the best K differs between loads."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, takewhile

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.evidence import Evidence
from spectune.decide.judging import Judged
from spectune.decide.observing import observe
from spectune.decide.speed_model import predict
from spectune.decide.sweep_choice import with_swept_lengths
from spectune.decide.sweeps import reading_of
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.stats.speed import requests_in_flight
from spectune.stats.swept import Race, SweepReading

# vLLM carries the last range's K on to larger batches.
_LAST_BATCH_SIZE = 4096


def propose_schedule(evidence: Evidence) -> Candidate | None:
    """One for a study, and only a proposal: a schedule does not run like its parts, so it is measured."""
    question, launches = evidence.question, evidence.search.values()
    if len(question.loads) < 2 or any(c.is_schedule and c != question.incumbent for c in evidence.search):
        return None
    usable = [judged for judged in launches if judged.usable and not judged.candidate.is_schedule]
    measured = {judged.candidate.drafter_key for judged in usable}
    schedulable = measured & {drafter.key for drafter in question.schedulable}
    drafters = [drafter for drafter in with_swept_lengths(evidence) if drafter.key in schedulable]
    failed = {judged.candidate for judged in launches if not judged.usable}
    speedups = [_speedups_at(level, evidence, drafters, usable) for level in range(len(question.loads))]

    best_gain, best = 0.0, None
    for drafter in drafters:
        candidates = [c for k in drafter.lengths if (c := Candidate(drafter, k)) not in failed]
        picks = [
            max([(1.0, 0), *((known[c], c.length) for c in candidates if c in known)]) for known in speedups
        ]
        total = sum(
            load.weight * math.log(speedup) for load, (speedup, _) in zip(question.loads, picks, strict=True)
        )
        if total > best_gain:
            best_gain, best = total, (drafter, [length for _, length in picks])
    if best is None:
        return None
    drafter, lengths = best
    last = next(judged for judged in reversed(usable) if judged.candidate.drafter_key == drafter.key)
    batch_sizes = [requests_in_flight(run) for run in last.runs]
    if last.launch.server.is_sweep:
        sound = [0, *(k for k in drafter.lengths if Candidate(drafter, k) not in failed)]
        batch_sizes, lengths = _from_step_times(reading_of(last.launch.server), sound)
    ranges = batch_ranges(batch_sizes, lengths)
    if len(ranges) < 2:
        return None
    schedule = Candidate(drafter.with_options({SCHEDULE_KEY: ranges}), max(length for *_, length in ranges))
    return None if schedule in evidence.search or not question.allows(schedule) else schedule


def _from_step_times(reading: SweepReading, allowed: Sequence[int]) -> tuple[list[float], list[int]]:
    """Each batch size that was timed, and its length. The length changes only where that pays."""
    lengths: list[int] = []
    races = list(reading.by_batch_size.values())
    while races:
        sound = [length for length in races[0].order if length in allowed] or [0]
        reach = {k: len(list(takewhile(partial(Race.would_do, length=k), races))) for k in sound}
        best = max(sound, key=reach.__getitem__)
        lengths += [best] * max(reach[best], 1)
        races = races[max(reach[best], 1) :]
    return list(reading.by_batch_size), lengths


def _speedups_at(
    level: int, evidence: Evidence, drafters: Sequence[Drafter], usable: Sequence[Judged]
) -> dict[Candidate, float]:
    """Measured where a length was launched, and predicted elsewhere."""
    observations = [observe(evidence, judged, level) for judged in usable]
    scores = {seen.candidate: seen.score for seen in observations if seen.score}
    predicted = {candidate: speedup.value for candidate, speedup in predict(drafters, observations).items()}
    return predicted | {candidate: score / scores[BASELINE] for candidate, score in scores.items()}


def batch_ranges(batch_sizes: Sequence[float], lengths: Sequence[int]) -> list[list[int]]:
    """Inclusive [first, last, K] ranges from 1, changing K at the geometric middle between two loads."""
    levels = sorted(zip(batch_sizes, lengths, strict=True))
    lasts = [int(math.sqrt(low * high)) for (low, _), (high, _) in pairwise(levels)]
    ranges: list[list[int]] = []
    for (_, length), last in zip(
        levels, [*lasts, max(_LAST_BATCH_SIZE, math.ceil(levels[-1][0]) + 1)], strict=True
    ):
        first = ranges[-1][1] + 1 if ranges else 1
        if last < first:
            continue
        if ranges and ranges[-1][2] == length:
            ranges[-1][1] = last
        else:
            ranges.append([first, last, length])
    return ranges
