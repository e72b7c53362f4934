"""A sweep as evidence: a trial for each of its lengths, for as long as static launches bear it out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import CAUSES, Cause
from spectune.core.launch import Launch, SweptLength
from spectune.core.measurement import Failure
from spectune.decide.judging import Judged
from spectune.decide.question import Question
from spectune.stats.noise import noise_of_repeats
from spectune.stats.pace import log_paces
from spectune.stats.swept import SweepReading

#: A difference in pace that would not be worth a search by static launches.
_HARMLESS = 0.05
_LEVEL = 0.95


class SetAside(NamedTuple):
    #: A sentence.
    reason: str
    #: Only its pace was off, as it also is when the machine has a slow spell.
    may_be_chance: bool = False


@lru_cache(maxsize=256)
def reading_of(launch: Launch) -> SweepReading:
    assert launch.measurement.sweep
    return SweepReading(launch.measurement.sweep)


@lru_cache(maxsize=256)
def lengths_of(launch: Launch) -> list[SweptLength]:
    reading = reading_of(launch)
    return [
        SweptLength(
            number,
            launch.stage,
            replace(launch.candidate, length=length),
            reading.measurement_at(length, launch.measurement),
            launch.place,
            sweep=launch,
        )
        for length, number in zip(reading.sweep.lengths, reading.sweep.numbers, strict=True)
    ]


def as_trials(judged: Judged, question: Question) -> Iterator[Judged]:
    """The incumbent has a static launch of its own."""
    lengths = (each for each in lengths_of(judged.launch) if each.candidate != question.incumbent)
    return (replace(judged, launch=each) for each in lengths)


def set_aside(judged: Sequence[Judged], question: Question) -> dict[Launch, SetAside]:
    """The sweeps that do not count. `judged` has one for each server."""
    static = [each for each in judged if not each.launch.is_sweep]
    repeats = defaultdict(list)
    for each in static:
        if each.usable and not each.launch.measurement.disturbance:
            repeats[each.candidate].append(each.launch)
    # Once the search has fallen back it stays so, whatever later launches say of the noise.
    last_searched = {
        each.candidate.drafter_key: each.launch.number
        for each in static
        if not each.launch.is_fresh and each.candidate != question.incumbent
    }
    found = {}
    for each in (each for each in judged if each.launch.is_sweep):
        flaw = _in_words(each.fault) if each.fault else _lost_graphs(each.launch, repeats[BASELINE])
        drafter = each.candidate.drafter
        if flaw:
            found[each.launch] = SetAside(flaw)
        elif disagreement := _disagreement(each.launch, repeats):
            found[each.launch] = SetAside(disagreement, may_be_chance=True)
        elif not (drafter and question.may_sweep(drafter)):
            found[each.launch] = SetAside("This run does not sweep that drafter.")
        elif last_searched.get(each.candidate.drafter_key, -1) > each.launch.number:
            found[each.launch] = SetAside("The search has launched that drafter one K at a time since.")
    return found


def _in_words(fault: Failure) -> str:
    """Without the cause's advice, since there is nothing for the user to do."""
    heading = "" if fault.cause is Cause.UNSUPPORTED else f"{CAUSES[fault.cause].heading}: "
    return f"{heading}{fault.detail.rstrip('.')}."


def _lost_graphs(sweep: Launch, baselines: Sequence[Launch]) -> str | None:
    usual = {warning for baseline in baselines for warning in baseline.measurement.graph_downgrades}
    own = (warning for warning in sweep.measurement.graph_downgrades if warning not in usual)
    return next((f"vLLM gave up a graph mode for it: {warning}" for warning in own), None)


def _disagreement(sweep: Launch, repeats: dict[Candidate, list[Launch]]) -> str | None:
    noise = noise_of_repeats(_paces(tuple(own)) for own in repeats.values() if len(own) > 1)
    for swept in lengths_of(sweep):
        if not (noise and (static := repeats.get(swept.candidate))):
            continue
        own, *others = _paces((swept, *static))
        between_launches = noise.margin(_LEVEL) * math.sqrt((1 + 1 / len(others)) / 2)
        within = 2 * max(run.step_error for run in swept.measurement.runs)
        if abs(difference := fmean(others) - own) > _HARMLESS + math.hypot(between_launches, within):
            return (
                f"At K={swept.candidate.length} its steps took {math.exp(difference):.2f} times as long as "
                "those of static launches."
            )
    return None


@lru_cache(maxsize=1024)
def _paces(launches: tuple[Launch, ...]) -> list[float]:
    return log_paces([launch.measurement.runs for launch in launches])
