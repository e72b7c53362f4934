"""From judged launches and an answer to the Result that is written down."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version

import numpy as np

from spectune.core.goal import Goal
from spectune.core.launch import log_path
from spectune.core.measurement import Counters, LoadRun
from spectune.decide.confirmation import Answer
from spectune.decide.judging import Judged
from spectune.decide.observations import observe
from spectune.decide.ranking import ranked
from spectune.decide.speed_model import predict
from spectune.output import findings
from spectune.output.result import (
    Acceptance,
    Interval,
    LoadResult,
    Percentiles,
    Prediction,
    Result,
    Traffic,
    TrialResult,
)
from spectune.planning.plan import Plan
from spectune.stats.counters import acceptance_per_position, drafted_share, total
from spectune.stats.limits import copes, good_share
from spectune.stats.speed import EVEN, gain, interval, latencies_ms, throughput


def assemble(
    plan: Plan, search: Sequence[Judged], answer: Answer | None, launches: int, warnings: Sequence[str]
) -> Result:
    """With no answer, the result of an unfinished study."""
    fresh = list(answer.launches) if answer else []
    search = _with_later_faults(search, [judged for judged, _ in fresh])
    baseline = next((judged for judged in search if judged.usable and not judged.candidate.drafter), None)
    ranking = ranked(search, plan.goal)
    winner = next((j for j in ranking if answer is None or j.candidate == answer.candidate), None)
    trials = [
        _trial(plan, judged, baseline, greedy_only=bool(answer and answer.greedy_only and judged is winner))
        for judged in sorted(search, key=lambda judged: judged.launch.number)
    ]
    every_launch = [*search, *(judged for judged, _ in fresh)]
    return Result(
        model=plan.target.name,
        speculative_config=answer.candidate.speculative_config if answer else None,
        speedup=Interval(**asdict(answer.speedup if answer else EVEN)),
        confirmed=bool(answer and answer.confirmed),
        launches=launches,
        versus_incumbent=Interval(**asdict(answer.versus_incumbent))
        if answer and answer.versus_incumbent
        else None,
        decision=("keep" if answer.candidate == plan.incumbent else "change")
        if answer and plan.incumbent
        else None,
        finished=answer is not None,
        winner=winner.launch.number if winner else None,
        greedy_only=bool(answer and answer.greedy_only),
        warnings=[
            *warnings,
            *(answer.warnings if answer else ()),
            *plan.warnings,
            *(findings.warnings(plan, every_launch, winner) if winner else ()),
        ],
        notes=[
            *plan.space.advice,
            *(answer.notes if answer else ()),
            *(findings.notes(plan, ranking, baseline) if baseline else ()),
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
            too_long=findings.count_too_long(every_launch),
        ),
        machine=plan.site.machine,
        vllm_command=list(plan.site.places[0].command),
        secret_variables=list(plan.deployment.secret_variables),
        trials=trials,
        confirmation=[
            _trial(
                plan,
                judged,
                against,
                greedy_only=bool(answer and answer.greedy_only and judged.candidate == answer.candidate),
            )
            for judged, against in fresh
        ],
        predictions=_predictions(plan, search) if baseline else [],
        spectune_version=version("spectune"),
    )


def _with_later_faults(search: Sequence[Judged], fresh: Sequence[Judged]) -> list[Judged]:
    """A candidate that went wrong in confirmation must not be exported from its trial in the search."""
    faulty = {judged.candidate: judged for judged in fresh if judged.fault and judged.candidate.drafter}
    return [
        replace(judged, status=later.status, fault=later.fault, output_check=later.output_check)
        if (later := faulty.get(judged.candidate))
        else judged
        for judged in search
    ]


def _predictions(plan: Plan, search: Sequence[Judged]) -> list[Prediction]:
    forecasts = predict(plan.space.drafters, [observe(judged, plan.goal) for judged in search])
    return [
        Prediction(
            drafter=candidate.drafter.label,
            length=candidate.length,
            speedup=Interval(value=forecast.speedup, low=forecast.low, high=forecast.high),
        )
        for candidate, forecast in forecasts.items()
        if candidate.drafter
    ]


def _trial(plan: Plan, judged: Judged, baseline: Judged | None, *, greedy_only: bool) -> TrialResult:
    candidate, measurement = judged.candidate, judged.launch.measurement
    runs = [] if measurement.failure else judged.runs
    reference = baseline.runs if baseline and not baseline.launch.measurement.failure else []
    return TrialResult(
        number=judged.launch.number,
        label=candidate.label,
        drafter=candidate.drafter.label if candidate.drafter else candidate.label,
        speculative_config=candidate.speculative_config,
        status=judged.status,
        cause=judged.fault.cause if judged.fault else None,
        reason=judged.reason,
        speedup=_speedup(runs, reference, plan.goal),
        acceptance=_acceptance(total(run.counters for run in runs)),
        loads=[_load(run, reference[level : level + 1], plan.goal) for level, run in enumerate(runs)],
        meets_limits=copes(runs, plan.goal) if runs and plan.goal.limits else None,
        output_check=judged.output_check,
        kv_cache_tokens=measurement.kv_cache_tokens,
        attention_backends=measurement.attention_backends,
        seconds={phase: round(seconds, 2) for phase, seconds in measurement.seconds.items()},
        log=log_path(judged.launch.number, candidate),
        server_config=plan.deployment.server_config(plan.target.name, candidate, greedy_only=greedy_only),
        env=plan.deployment.server_env(candidate),
    )


def _speedup(runs: Sequence[LoadRun], reference: Sequence[LoadRun], goal: Goal) -> Interval | None:
    if not runs or not reference:
        return None
    return Interval(**asdict(EVEN if runs[0] is reference[0] else interval([gain(runs, reference, goal)])))


def _acceptance(counters: Counters) -> Acceptance | None:
    if not counters.draft_tokens:
        return None
    return Acceptance(
        mean_accepted_length=1 + counters.accepted / counters.drafts,
        rate=counters.accepted / counters.draft_tokens,
        per_position=list(acceptance_per_position(counters)),
        drafted_share=drafted_share(counters),
    )


def _percentiles(values: Sequence[float]) -> Percentiles:
    p50, p95, p99 = np.percentile(values, [50, 95, 99])
    return Percentiles(p50=p50, p95=p95, p99=p99)


def _load(run: LoadRun, reference: Sequence[LoadRun], goal: Goal) -> LoadResult:
    counters, tpot = run.counters, latencies_ms(run.samples, "tpot")
    tokens_per_s = throughput(run)
    return LoadResult(
        load=run.load.label,
        requests=len(run.samples),
        output_tokens_per_s=tokens_per_s,
        goodput_tokens_per_s=tokens_per_s * good_share(run, goal) if goal.limits else None,
        speedup=_speedup([run], reference, goal),
        ttft_ms=_percentiles(latencies_ms(run.samples, "ttft")),
        tpot_ms=_percentiles(tpot) if tpot else None,
        e2e_ms=_percentiles(latencies_ms(run.samples, "e2e")),
        longest_gap_ms=max(sample.longest_gap_ms for sample in run.samples),
        acceptance=_acceptance(counters),
        prefix_cache_hit_rate=counters.prefix_hits / counters.prefix_queries
        if counters.prefix_queries
        else None,
        preemptions=counters.preemptions,
        overloaded=run.overloaded,
        client_saturated=run.client_saturated,
    )
