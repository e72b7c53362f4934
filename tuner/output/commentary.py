"""What the terminal says as each launch ends."""

import math

from spectune.core.candidate import BASELINE
from spectune.core.causes import Blame
from spectune.core.launch import Launch, log_path
from spectune.decide.budget import round_seconds, trial_seconds
from spectune.decide.contest import Contest
from spectune.decide.evidence import Evidence
from spectune.decide.launch_counts import expected_launches
from spectune.output.progress import Progress, clock
from spectune.planning.plan import Plan
from spectune.stats.speed import speed


def comment_on(launch: Launch, evidence: Evidence, plan: Plan, progress: Progress) -> None:
    if evidence.ranking:
        leader = evidence.ranking[0]
        speedup = 1.0 if leader == BASELINE else Contest(evidence, leader, BASELINE).speedup.value
        progress.best = f"{leader.label} at {speedup:.2f}x"
    progress.finish(launch.number, _outcome(launch, evidence, plan, progress.best))
    if launch is evidence.baseline:
        progress.say(_forecast(evidence, plan))


def _outcome(launch: Launch, evidence: Evidence, plan: Plan, best: str) -> str:
    if launch.measurement.blame is Blame.BUDGET:
        return "stopped by the budget"
    judged = next((each for each in evidence.judged if each.launch is launch), None)
    if judged is None:
        return "waits for the baseline"
    if not judged.usable:
        log = plan.options.folder / log_path(launch.number, launch.candidate)
        return f"{judged.status}. {judged.reason} Log: {log}"
    rate = f"{speed(judged.runs, plan.goal, evidence.pooled([launch])).value:.1f} tokens/s"
    if disturbance := launch.measurement.disturbance:
        rate += f" ({disturbance})"
    if launch.is_fresh:
        return rate
    speedup = evidence.search_gain(launch.candidate, BASELINE).value
    return f"{judged.status}, {rate}, {speedup:.2f}x; best: {best}"


def _forecast(evidence: Evidence, plan: Plan) -> str:
    each, confirmation = trial_seconds(evidence.launches), round_seconds(evidence)
    counts = expected_launches(plan.space.drafters, plan.options.sampler)
    low, high = (math.ceil(count / len(plan.site.places)) * each + confirmation for count in counts)
    text = f"Forecast: {' to '.join(dict.fromkeys([clock(low), clock(high)]))} more"
    if gpus := plan.site.machine.gpus_per_server:
        low, high = (gpus * ((count + 1) * each + confirmation) / 3600 for count in counts)
        text += f", {low:.2g} to {high:.2g} GPU-hours in all"
    return (
        f"{text}. That has one round of confirmation ({clock(confirmation)}), and a close result takes more."
    )
