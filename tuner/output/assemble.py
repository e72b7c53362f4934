"""From the evidence and an answer to the Result that is written down."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.core.interval import EVEN, Interval
from spectune.decide.answer import Answer
from spectune.decide.contest import Contest
from spectune.decide.evidence import Evidence
from spectune.decide.judging import Judged
from spectune.decide.observing import observations
from spectune.decide.speed_model import predict
from spectune.output import findings
from spectune.output.result import Challenger, Prediction, Result, Traffic, TrialResult, Unsettled
from spectune.output.sweep_results import set_aside_notes, sweep_results
from spectune.output.trial_results import trial_result
from spectune.output.untried import untried
from spectune.planning.plan import Plan
from spectune.planning.wrapper import script_settings


def assemble(plan: Plan, evidence: Evidence, answer: Answer | None, warnings: Sequence[str]) -> Result:
    """With no answer, the result of an unfinished study."""
    chosen = answer.candidate if answer else next(iter(evidence.ranking), None)

    def trial(judged: Judged) -> TrialResult:
        is_chosen = judged.candidate == chosen
        if answer and is_chosen and judged.status == "pruned":
            judged = replace(judged, status="complete")
        return trial_result(plan, evidence, judged)

    in_order = sorted(evidence.judged, key=lambda judged: judged.launch.number)
    result = Result(
        model=plan.target.name,
        speculative_config=None,
        speedup=EVEN,
        confirmed=False,
        launch_noise=evidence.noise.deviation / math.sqrt(2) if evidence.noise else None,
        launches=sum(launch.measurement.blame is not Blame.BUDGET for launch in evidence.launches),
        versus_incumbent=None,
        decision=None,
        finished=False,
        winner=evidence.search[chosen].launch.number if chosen else None,
        greedy_only=bool(chosen and evidence.sampling_fault(chosen)),
        warnings=[
            *warnings,
            *plan.warnings,
            *(findings.warnings(plan, evidence, chosen, answer) if chosen else ()),
        ],
        notes=[
            *plan.space.advice,
            *set_aside_notes(evidence),
            *findings.notes(plan, evidence, answer),
            *plan.notes,
        ],
        objective=plan.goal.objective,
        traffic=Traffic(
            profile=plan.profile.name,
            is_sample=plan.profile.is_sample,
            conversations=len(plan.profile.conversations),
            loads=[load.label for load in plan.loads],
            limits=[limit.label for limit in plan.goal.limits],
            temperatures=list(plan.temperatures),
            default_sampling=dict(plan.default_sampling),
            too_long=findings.count_too_long(evidence),
        ),
        machine=plan.site.machine,
        vllm_command=plan.exported_command,
        script_settings=script_settings(plan.deployment.command),
        secret_variables=list(plan.deployment.secret_variables),
        withheld_flags=list(plan.deployment.withheld_flags),
        trials=[trial(judged) for judged in in_order if not judged.launch.is_fresh],
        confirmation=[trial(judged) for judged in in_order if judged.launch.is_fresh],
        sweeps=list(sweep_results(evidence)),
        predictions=_predictions(plan, evidence),
        spectune_version=version("spectune"),
    )
    if answer:
        _add_answer(result, plan, evidence, answer)
    return result


def _predictions(plan: Plan, evidence: Evidence) -> list[Prediction]:
    swept = {candidate.drafter_key for candidate in evidence.search if evidence.is_swept(candidate)}
    if all(candidate.drafter_key in swept for candidate in evidence.search if candidate.drafter):
        return []
    return [
        Prediction(drafter=candidate.drafter.label, length=candidate.length, speedup=speedup)
        for candidate, speedup in predict(plan.space.drafters, observations(evidence)).items()
        if candidate.drafter and candidate.drafter_key not in swept
    ]


def _add_answer(result: Result, plan: Plan, evidence: Evidence, answer: Answer) -> None:
    chosen, incumbent = answer.candidate, plan.incumbent
    result.finished, result.outcome, result.confirmed = True, answer.outcome, answer.outcome != "inconclusive"
    result.speculative_config, result.speedup = (
        chosen.speculative_config,
        _speedup(evidence, chosen, BASELINE),
    )
    result.pairs = 0 if chosen == BASELINE else len(evidence.pairs(chosen, BASELINE))
    result.untried = list(untried(plan, evidence, answer.cut_short))
    if incumbent:
        result.decision = "keep" if chosen == incumbent else "change"
        if incumbent in evidence.search and not evidence.search[incumbent].launch.measurement.failure:
            result.versus_incumbent = _speedup(evidence, chosen, incumbent)
    if contest := answer.challenger:
        number, label = evidence.search[contest.own].launch.number, contest.own.label
        result.challenger = Challenger(
            trial=number, label=label, speedup=contest.speedup, pairs=len(contest.pairs)
        )
    if answer.unsettled:
        result.unsettled = Unsettled(reason=answer.unsettled[0], remedy=answer.unsettled[1])


def _speedup(evidence: Evidence, own: Candidate, other: Candidate) -> Interval:
    return EVEN if own == other else Contest(evidence, own, other).speedup
