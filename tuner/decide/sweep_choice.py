"""When the search sweeps a drafter's lengths in one launch, and which lengths."""

from collections.abc import Sequence
from dataclasses import replace

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.decide.evidence import Evidence
from spectune.decide.search_state import SearchState
from spectune.decide.sweeps import reading_of
from spectune.search_spaces.drafter import Drafter

#: Lengths and drafters within this factor of the best may still win.
_NEAR = 1.1
#: What each of the last two lengths must have added, for longer ones to be worth a launch.
_RISE = 1.007


def _swept_speedups(evidence: Evidence, drafter: Drafter) -> dict[int, float]:
    own = (c for c in evidence.usable if c.drafter_key == drafter.key and evidence.is_swept(c))
    return {c.length: evidence.search_gain(c, BASELINE).value for c in own}


def with_swept_lengths(evidence: Evidence) -> tuple[Drafter, ...]:
    """The space's drafters, each with the longer lengths that a sweep has added."""

    def added(drafter: Drafter) -> set[int]:
        own = (c for c in evidence.search if c.drafter and c.drafter.checkpoint == drafter.checkpoint)
        return {c.length for c in own if c.length in drafter.spare_lengths and evidence.is_swept(c)}

    return tuple(
        replace(d, lengths=tuple(sorted({*d.lengths, *added(d)}))) for d in evidence.question.drafters
    )


def to_check_alone(evidence: Evidence) -> list[Candidate]:
    """A sweep's wrong output is not held against its drafter, so its longest length gets a static launch."""
    faulty = (each for each in evidence.judged_servers if each.launch.is_sweep and each.fault)
    spoiled = (each.candidate for each in faulty if each.fault and each.fault.blame is Blame.OUTPUT)
    return [each for each in spoiled if evidence.question.allows(each) and not evidence.fault_of(each)]


def _has_used_its_sweeps(evidence: Evidence, drafter: Drafter) -> bool:
    """One more sweep costs less than static launches do, where the first may only have been unlucky."""
    aside = evidence.sweeps_set_aside
    own = [launch for launch in aside if launch.candidate.drafter_key == drafter.key]
    was_made_again = len({launch.candidate.length for launch in own}) < len(own)
    return was_made_again or any(not aside[launch].may_be_chance for launch in own)


def _may_sweep(evidence: Evidence, drafter: Drafter) -> bool:
    aside = {launch.candidate.drafter_key: launch.measurement.blame for launch in evidence.sweeps_set_aside}
    at_fault = {key for key, blame in aside.items() if blame is not Blame.ACCIDENT}
    static = [c for c in evidence.search if c != evidence.question.incumbent and not evidence.is_swept(c)]
    # Where a drafter works alone and not in a sweep, the other drafters' sweeps would fare no better.
    sweeps_fail = any(c.drafter_key in at_fault and c in evidence.usable for c in static)
    was_tried = _has_used_its_sweeps(evidence, drafter) or any(c.drafter_key == drafter.key for c in static)
    return evidence.question.may_sweep(drafter) and not sweeps_fail and not was_tried


def _with_contenders(evidence: Evidence, drafter: Drafter, new: Sequence[int]) -> tuple[int, ...]:
    """The best of an earlier sweep run again, since two launches never run alike."""
    speedups, incumbent = _swept_speedups(evidence, drafter), evidence.question.incumbent
    near = [length for length, speedup in speedups.items() if _NEAR * speedup >= max(speedups.values())]
    if speedups:
        # A schedule is built from the last sweep alone.
        launch = evidence.search[Candidate(drafter, max(speedups))].launch
        near += {race.leader for race in reading_of(launch.server).by_batch_size.values()} & speedups.keys()
    is_incumbents = incumbent and incumbent.drafter_key == drafter.key and incumbent in evidence.usable
    return tuple(sorted({*new, *near, *([incumbent.length] if incumbent and is_incumbents else [])}))


def sweep_in_place_of(candidate: Candidate, evidence: Evidence, state: SearchState) -> tuple[int, ...]:
    """The lengths to sweep. Empty if the candidate is to be launched alone."""
    prospect = next((each for each in state.prospects if candidate in each.open), None)
    if prospect is None or candidate in state.required or not _may_sweep(evidence, prospect.drafter):
        return ()
    lengths = _with_contenders(evidence, prospect.drafter, [each.length for each in prospect.open])
    return lengths if len(prospect.open) > 1 or _swept_speedups(evidence, prospect.drafter) else ()


def further_sweep(evidence: Evidence, state: SearchState) -> tuple[Drafter, tuple[int, ...]] | None:
    """Of a drafter that has been measured: as the incumbent, in a narrower space, or at too short lengths."""
    for prospect in (each for each in state.prospects if each.measured and each.open and not each.in_flight):
        if lengths := sweep_in_place_of(prospect.open[0], evidence, state):
            return prospect.drafter, lengths
    return _longer_sweep(evidence, state)


def _longer_sweep(evidence: Evidence, state: SearchState) -> tuple[Drafter, tuple[int, ...]] | None:
    """Up to twice the longest length, for a drafter near the lead whose speed still rises there."""
    if not all(prospect.measured for prospect in state.prospects):
        return None
    for prospect in (each for each in state.prospects if not each.in_flight):
        drafter, speedups = prospect.drafter, _swept_speedups(evidence, prospect.drafter)
        if len(speedups) < 3 or not _may_sweep(evidence, drafter):
            continue
        *_, before, _, longest = sorted(speedups)
        longer = [length for length in drafter.spare_lengths if longest < length <= 2 * longest]
        longer = [length for length in longer if state.is_new(Candidate(drafter, length))]
        is_rising = speedups[longest] > speedups[before] * _RISE ** (longest - before)
        is_near = _NEAR * speedups[longest] > max(evidence.scores.values())
        has_faults = any(each.candidate.drafter_key == drafter.key for each in evidence.faults)
        if (
            longer
            and is_rising
            and is_near
            and not has_faults
            and _RISE * speedups[longest] > max(speedups.values())
        ):
            return drafter, _with_contenders(evidence, drafter, longer)
    return None
