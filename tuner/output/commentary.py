"""What the terminal says as each launch ends."""

import math
from collections.abc import Sequence
from dataclasses import replace

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.core.launch import Launch
from spectune.decide.budget import round_seconds, trial_seconds
from spectune.decide.contest import Contest
from spectune.decide.evidence import Evidence
from spectune.output.plan_view import search_launches
from spectune.output.progress import Progress, clock
from spectune.planning.plan import Plan
from spectune.stats.speed import speed


def comment_on(launch: Launch, evidence: Evidence, plan: Plan, progress: Progress) -> None:
    if evidence.ranking:
        leader = evidence.ranking[0]
        speedup = 1.0 if leader == BASELINE else Contest(evidence, leader, BASELINE).speedup.value
        progress.best = f"{leader.label} at {speedup:.2f}x"
    progress.finish(launch.number, _outcome(launch, evidence, plan, progress.best))
    earlier = replace(evidence, launches=tuple(each for each in evidence.launches if each is not launch))
    for sweep in evidence.sweeps_set_aside:
        if sweep is not launch and sweep not in earlier.sweeps_set_aside:
            progress.say(f"The sweep of launch {sweep.number} is {_set_aside(sweep, evidence, plan)}")
    if launch is evidence.baseline:
        progress.say(_forecast(evidence, plan))


def _outcome(launch: Launch, evidence: Evidence, plan: Plan, best: str) -> str:
    if launch.measurement.blame is Blame.BUDGET:
        return "stopped by the budget"
    if launch in evidence.sweeps_set_aside:
        return _set_aside(launch, evidence, plan)
    trials = [each for each in evidence.judged if each.launch.server is launch]
    if not trials:
        return "waits for the baseline"
    judged = next((each for each in trials if each.usable), trials[0])
    if not judged.usable:
        return f"{judged.status}. {judged.reason} Log: {plan.options.folder / launch.log}"
    if launch.is_sweep:
        return f"{_by_length([each.candidate for each in trials if each.usable], evidence)}; best: {best}"
    rate = f"{speed(judged.runs, plan.goal, evidence.pooled([launch])).value:.1f} tokens/s"
    if disturbance := launch.measurement.disturbance:
        rate += f" ({disturbance})"
    if launch.is_fresh:
        return rate
    speedup = evidence.search_gain(launch.candidate, BASELINE).value
    return f"{judged.status}, {rate}, {speedup:.2f}x; best: {best}"


def _set_aside(sweep: Launch, evidence: Evidence, plan: Plan) -> str:
    return f"set aside. {evidence.sweeps_set_aside[sweep].reason} Log: {plan.options.folder / sweep.log}"


def _by_length(swept: Sequence[Candidate], evidence: Evidence) -> str:
    speedups = {each.length: evidence.search_gain(each, BASELINE).value for each in swept}
    fastest = max(speedups, key=speedups.__getitem__)
    figures = ", ".join(f"{length}: {speedup:.2f}" for length, speedup in speedups.items())
    disturbance = evidence.search[swept[0]].launch.measurement.disturbance
    return (
        f"swept, K={fastest} at {speedups[fastest]:.2f}x ({'; '.join(filter(None, [figures, disturbance]))})"
    )


def _forecast(evidence: Evidence, plan: Plan) -> str:
    each, confirmation = trial_seconds(evidence.launches), round_seconds(evidence)
    counts = search_launches(plan)
    low, high = (math.ceil(count / len(plan.site.places)) * each + confirmation for count in counts)
    text = f"Forecast: {' to '.join(dict.fromkeys([clock(low), clock(high)]))} more"
    if gpus := plan.site.machine.gpus_per_server:
        low, high = (gpus * ((count + 1) * each + confirmation) / 3600 for count in counts)
        text += f", {low:.2g} to {high:.2g} GPU-hours in all"
    return (
        f"{text}. That has one round of confirmation ({clock(confirmation)}), and a close result takes more."
    )
