"""The search: which candidate is launched next, and how it is measured."""

import re
from dataclasses import replace

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.core.effort import Effort
from spectune.core.launch import SEARCH_STAGE
from spectune.core.sweep import Sweep
from spectune.decide import budget
from spectune.decide.evidence import Evidence
from spectune.decide.judging import judge
from spectune.decide.observing import observations
from spectune.decide.samplers import propose
from spectune.decide.schedules import propose_schedule
from spectune.decide.search_state import SearchState
from spectune.decide.situation import LaunchRequest, Situation
from spectune.decide.sweep_choice import further_sweep, sweep_in_place_of, to_check_alone, with_swept_lengths

_FAILURES_ALIKE = 3
_NUMBER = re.compile(r"0x[\da-f]+|\d+")


def search_state(evidence: Evidence, in_flight: tuple[LaunchRequest, ...] = ()) -> SearchState:
    question = evidence.question
    waiting = [(request.candidate, request.lengths) for request in in_flight if not request.is_fresh]
    if evidence.baseline is None:
        # What finished before the baseline did cannot be judged yet.
        unjudged = (launch for launch in evidence.launches if launch.candidate != BASELINE)
        waiting += [(each.candidate, (each.measurement.sweep or Sweep(())).lengths) for each in unjudged]
    pending = [replace(each, length=k) for each, lengths in waiting for k in lengths or [each.length]]
    required = (*filter(None, [question.incumbent]), *to_check_alone(evidence))
    return SearchState(with_swept_lengths(evidence), tuple(observations(evidence)), tuple(pending), required)


def next_proposal(evidence: Evidence, situation: Situation) -> tuple[Candidate, tuple[int, ...]] | None:
    """A candidate and, if its launch is to be a sweep, the lengths."""
    state = search_state(evidence, situation.in_flight)
    if further := further_sweep(evidence, state):
        drafter, lengths = further
        return Candidate(drafter, lengths[-1]), lengths
    if candidate := propose(state, evidence.question.sampler):
        lengths = sweep_in_place_of(candidate, evidence, state)
        return replace(candidate, length=max(lengths, default=candidate.length)), lengths
    schedule = propose_schedule(evidence) if evidence.baseline and not state.in_flight else None
    return (schedule, ()) if schedule else None


def why_search_stops(evidence: Evidence, situation: Situation) -> str | None:
    """Why no more of the search's launches are made, whatever they promise."""
    for launch in evidence.launches:
        if launch.measurement.blame is Blame.MACHINE:
            return f"{launch.candidate.label} could not be measured. {judge(launch).reason}"
    if _have_failed_alike(evidence):
        return "Every method tried failed in the same way."
    was_cut_off = any(launch.measurement.blame is Blame.BUDGET for launch in evidence.launches)
    if was_cut_off or not budget.allows_search_launch(evidence, situation):
        return "The budget ran out."
    return None if situation.free else "No GPU or node was left."


def _have_failed_alike(evidence: Evidence) -> bool:
    """Whether several methods were tried, and every launch failed with one message."""
    tried = [
        (c.drafter.method, each.launch.measurement.failure)
        for c, each in evidence.search.items()
        if c.drafter
    ]
    kinds = {failure and (failure.cause, _NUMBER.sub("", failure.detail)) for _, failure in tried}
    return len(kinds) == 1 and None not in kinds and len({method for method, _ in tried}) >= _FAILURES_ALIKE


def search_launch(
    candidate: Candidate, lengths: tuple[int, ...], evidence: Evidence, situation: Situation
) -> LaunchRequest:
    question = evidence.question
    is_required = candidate in (BASELINE, question.incumbent) and not lengths
    leader = next((c for c in evidence.ranking if evidence.search[c].status == "complete"), None)
    # A leader that misses the latency limits can lose to a slower candidate.
    rival = evidence.search[leader].runs if leader and evidence.copes(leader) and not is_required else []
    checked = {each.candidate.family for each in evidence.judged if each.output_check == "passed"}
    effort = Effort(
        rival=tuple(rival),
        may_burst=question.pools_acceptance(candidate),
        # A drafter's first launch is always checked, or a fault would pass for slowness.
        check_if_pruned=candidate.family not in checked or candidate in to_check_alone(evidence),
    )
    reserve_s = 0.0 if is_required else budget.reserve(evidence, situation)
    return LaunchRequest(candidate, SEARCH_STAGE, situation.free[0], effort, reserve_s, lengths=lengths)
