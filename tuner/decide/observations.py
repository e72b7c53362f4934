"""What the search is told of a launch."""

from typing import Any

import numpy as np

from spectune.core.goal import Goal
from spectune.decide.judging import Judged
from spectune.decide.observation import Observation
from spectune.stats.counters import acceptance_per_position, drafted_share, total
from spectune.stats.limits import score
from spectune.stats.speed import latencies_ms, speed


def observe(judged: Judged, goal: Goal, level: int | None = None) -> Observation:
    """Over all loads, or at one."""
    attributes: dict[str, Any] = {"launch": judged.launch.number}
    if judged.reason:
        attributes["reason"] = judged.reason
    cause = judged.fault.cause if judged.fault else None
    if judged.launch.measurement.failure:
        return Observation(judged.candidate, judged.status, cause=cause, attributes=attributes)

    runs = judged.runs if level is None else [judged.runs[level]]
    counters = total(run.counters for run in runs)
    if counters.drafts:
        attributes["mean_accepted_length"] = round(1 + counters.accepted / counters.drafts, 3)
        attributes["acceptance_rate"] = round(counters.accepted / counters.draft_tokens, 3)
    for metric in ("ttft", "tpot", "e2e"):
        if values := latencies_ms(runs[-1].samples, metric):
            attributes[f"{metric}_p50_ms"] = round(float(np.median(values)), 2)
    return Observation(
        judged.candidate,
        judged.status,
        score=score(runs, goal),
        score_error=speed(runs, goal).error,
        acceptance=acceptance_per_position(counters),
        drafted_share=drafted_share(counters) if counters.drafts else 1.0,
        cause=cause,
        attributes=attributes,
    )
