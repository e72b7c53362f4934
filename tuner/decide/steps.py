"""The one decision of a study: from its evidence to the next launches, or to its end."""

from dataclasses import dataclass

from spectune.core.candidate import BASELINE
from spectune.core.causes import Blame
from spectune.core.launch import Launch
from spectune.decide.answer import Answer, conclude
from spectune.decide.confirmation import fresh_launches
from spectune.decide.evidence import Evidence
from spectune.decide.judging import judge
from spectune.decide.search import next_proposal, search_launch, why_search_stops
from spectune.decide.search_state import MOST_ACCIDENTS
from spectune.decide.situation import LaunchRequest, Situation
from spectune.decide.standing import Standing


@dataclass(frozen=True)
class NoAnswer:
    """The baseline, or the deployment's own config, could not be measured."""

    reason: str
    launch: Launch | None = None


def next_step(evidence: Evidence, situation: Situation) -> list[LaunchRequest] | Answer | NoAnswer:
    """An empty list means to wait for a launch that is in flight."""
    if failure := _fatal_failure(evidence):
        return failure
    if situation.in_flight and not situation.free:
        return []
    proposal = next_proposal(evidence, situation)
    cut_short = why_search_stops(evidence, situation) if proposal else None
    if proposal and not cut_short:
        return [search_launch(*proposal, evidence, situation)]
    if any(not request.is_fresh for request in situation.in_flight):
        return []
    if evidence.baseline is None:
        why = "the budget ran out first. Raise --budget" if situation.free else "no GPU or node is left"
        return NoAnswer(f"The baseline could not be measured: {why}.")
    incumbent = evidence.question.incumbent
    if incumbent and incumbent not in evidence.usable and not evidence.fault_of(incumbent):
        return NoAnswer(
            "The deployment's own speculative config could not be measured in time, so keep it for now. "
            "Run the same command again to go on."
        )
    standing = Standing(evidence, situation)
    needs_mending = any(launch.measurement.blame is Blame.MACHINE for launch in evidence.launches)
    requests = [] if needs_mending else fresh_launches(standing)
    return requests if requests or situation.in_flight else conclude(standing, cut_short)


def _fatal_failure(evidence: Evidence) -> NoAnswer | None:
    for candidate in filter(None, [BASELINE, evidence.question.incumbent]):
        searched = (each for each in evidence.launches if not each.is_fresh and not each.is_sweep)
        own = [each for each in searched if each.candidate == candidate]
        blame = own[-1].measurement.blame if own else None
        if blame in (None, Blame.BUDGET) or (blame is Blame.ACCIDENT and len(own) < MOST_ACCIDENTS):
            continue
        if candidate == BASELINE or blame in (Blame.ACCIDENT, Blame.MACHINE):
            name = "The baseline (no speculation)" if candidate == BASELINE else candidate.label
            return NoAnswer(f"{name} could not be measured. {judge(own[-1]).reason}", own[-1])
    return None
