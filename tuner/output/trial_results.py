"""One trial as result.json holds it."""

from collections.abc import Sequence

import numpy as np

from spectune.core.candidate import BASELINE
from spectune.core.interval import EVEN, Interval
from spectune.core.launch import Launch
from spectune.core.measurement import Counters
from spectune.decide.evidence import Evidence
from spectune.decide.judging import Judged
from spectune.decide.rounds import is_pair
from spectune.output.result import Acceptance, LoadResult, Percentiles, TrialResult
from spectune.planning.plan import Plan
from spectune.stats.counters import acceptance_per_position, drafted_share, total
from spectune.stats.limits import copes, good_share
from spectune.stats.speed import gain, latencies_ms, mean_tokens_per_step, step_time_ms, throughput


def trial_result(plan: Plan, evidence: Evidence, judged: Judged) -> TrialResult:
    launch, candidate, measurement = judged.launch, judged.candidate, judged.launch.measurement
    runs = [] if measurement.failure else judged.runs
    counters = total([*(run.counters for run in runs), measurement.burst.counters])
    greedy_only = bool(evidence.sampling_fault(candidate))
    return TrialResult(
        number=launch.number,
        label=candidate.label,
        drafter=candidate.drafter.label if candidate.drafter else candidate.label,
        speculative_config=candidate.speculative_config,
        status=judged.status,
        cause=judged.fault.cause.value if judged.fault else None,
        reason=judged.reason,
        speedup=speedup_of(evidence, launch) if runs else None,
        acceptance=_acceptance(counters),
        loads=[_load(evidence, launch, level) for level in range(len(runs))],
        meets_limits=copes(runs, plan.goal) if runs and plan.goal.limits else None,
        output_check=judged.output_check,
        greedy_only=greedy_only,
        kv_cache_tokens=measurement.kv_cache_tokens,
        attention_backends=measurement.attention_backends,
        seconds={phase: round(seconds, 2) for phase, seconds in measurement.seconds.items()},
        log=launch.log,
        server_config=plan.deployment.server_config(plan.target.name, candidate, greedy_only=greedy_only),
        env=plan.deployment.server_env(candidate),
        round=launch.stage if launch.is_fresh else None,
        place=launch.place,
        sweep=launch.server.number if launch.server.is_sweep else None,
    )


def speedup_of(evidence: Evidence, launch: Launch, level: int | None = None) -> Interval | None:
    """Over the baseline of the same stage, at all loads or at one. The noise counts once it is known."""
    partners = (each for each in evidence.fresh(BASELINE) if is_pair(each, launch))
    baseline = next(partners, None) if launch.is_fresh else evidence.baseline
    if baseline is None or baseline is launch:
        return EVEN if baseline else None
    chosen = slice(None) if level is None else slice(level, level + 1)
    runs, reference = launch.measurement.runs[chosen], baseline.measurement.runs[chosen]
    estimate = gain(runs, reference, evidence.question.goal, evidence.pooled([launch]))
    return estimate.interval(0.95, evidence.noise.margin(0.95) if evidence.noise else 0.0)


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


def _load(evidence: Evidence, launch: Launch, level: int) -> LoadResult:
    run, goal, pooled = launch.measurement.runs[level], evidence.question.goal, evidence.pooled([launch])
    counters, tpot = run.counters, latencies_ms(run.samples, "tpot")
    tokens_per_s = throughput(run, pooled)
    return LoadResult(
        load=run.load.label,
        requests=len(run.samples),
        output_tokens_per_s=tokens_per_s,
        goodput_tokens_per_s=tokens_per_s * good_share(run, goal) if goal.limits else None,
        speedup=speedup_of(evidence, launch, level),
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
        step_time_ms=step_time_ms(run),
        tokens_per_step=mean_tokens_per_step(run, pooled),
        disturbance=run.disturbance,
        retakes=run.retakes,
        step_time_error=run.step_error if launch.server.is_sweep else None,
    )
