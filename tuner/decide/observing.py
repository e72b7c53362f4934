"""The evidence as the search's model reads it."""

from spectune.core.candidate import BASELINE
from spectune.core.causes import Blame
from spectune.decide.evidence import Evidence
from spectune.decide.judging import Judged
from spectune.decide.observation import Observation
from spectune.stats.counters import acceptance_per_position, drafted_share, total
from spectune.stats.limits import limit_factor
from spectune.stats.speed import gain


def observations(evidence: Evidence) -> list[Observation]:
    """Of the search's launches, and of spoiled output at lengths that today's space leaves out."""
    allows = evidence.question.allows
    outside = (each for each in evidence.faults if not allows(each.candidate))
    spoiled = [each for each in outside if each.fault and each.fault.blame is Blame.OUTPUT]
    return [
        observe(evidence, each) for each in (*spoiled, *(j for j in evidence.judged if not j.launch.is_fresh))
    ]


def observe(evidence: Evidence, judged: Judged, level: int | None = None) -> Observation:
    """Over all loads, or at one."""
    if judged.fault or evidence.baseline is None:
        return Observation(
            judged.candidate, judged.status, cause=judged.fault.cause if judged.fault else None
        )
    goal, pooled, runs = evidence.question.goal, evidence.pooled([judged.launch]), judged.runs
    if level is None:
        speedup = evidence.search_gain(judged.candidate, BASELINE)
    else:
        runs = [runs[level]]
        speedup = gain(runs, [evidence.baseline.measurement.runs[level]], goal, pooled)
    # The model divides tokens per step by the score, so both must come from the same replies.
    if any(run.load in pooled for run in runs):
        counters = total([*(run.counters for run in judged.runs), judged.launch.measurement.burst.counters])
    else:
        counters = total(run.counters for run in runs)
    return Observation(
        judged.candidate,
        judged.status,
        score=speedup.value * limit_factor(runs, goal),
        score_error=speedup.error,
        acceptance=acceptance_per_position(counters),
        drafted_share=drafted_share(counters) if counters.drafts else 1.0,
        is_swept=judged.launch.server.is_sweep,
    )
