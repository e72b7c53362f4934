"""What the measurements say beside the answer, as sentences for the user."""

import math
from collections.abc import Iterator, Sequence

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.answer import Answer
from spectune.decide.contest import Contest
from spectune.decide.evidence import Evidence
from spectune.decide.judging import Judged
from spectune.output.trial_results import speedup_of
from spectune.output.untried import untried
from spectune.planning.plan import Plan
from spectune.stats.acceptance import loads_apart
from spectune.stats.limits import requests_to_judge, worst_miss
from spectune.stats.speed import requests_in_flight
from spectune.trial.prompts import LEAST_REPLY_TOKENS


def count_too_long(evidence: Evidence) -> int:
    baselines = (launch.measurement for launch in evidence.launches if launch.candidate == BASELINE)
    tight = {request for measurement in baselines for request in measurement.tight_requests}
    return sum(room < LEAST_REPLY_TOKENS for _, _, room in tight)


def warnings(plan: Plan, evidence: Evidence, chosen: Candidate, answer: Answer | None) -> Iterator[str]:
    usable, winner = [judged for judged in evidence.judged if judged.usable], evidence.search[chosen]
    if answer:
        yield from _not_searched(plan, evidence, answer)
    if len(evidence.usable) == 1 < len(evidence.search):
        yield "Every speculative candidate that was tried failed or was rejected."
    if plan.incumbent and (fault := evidence.fault_of(plan.incumbent)):
        yield f"The deployment's present speculative config is not safe to keep. {fault.reason}"
    if chosen != BASELINE:
        yield from _doubts(evidence, chosen)
    yield from _limit_warnings(plan, usable, winner)
    baselines = [judged.launch.measurement for judged in usable if not judged.candidate.drafter]
    if refused := {(r.conversation, r.turn): r.detail for baseline in baselines for r in baseline.refusals}:
        yield (
            f"Even the baseline refused {len(refused)} of the requests sent, so no score includes them. "
            f"The first: {next(iter(refused.values()))}"
        )
    counts = [
        len(run.samples) for judged in usable if judged.candidate == winner.candidate for run in judged.runs
    ]
    for limit in plan.goal.limits:
        if min(counts) < requests_to_judge(limit):
            yield f"{limit.label} was judged on as few as {min(counts)} requests, too few to be sure."
    for run in winner.runs:
        if run.overloaded:
            yield f"Overloaded at {run.load.label}: requests queue up, so latency grows without limit."
    if any(run.client_saturated for judged in usable for run in judged.runs):
        yield "The load client was saturated, so speeds may be understated. Give spectune more CPUs."
    samples = winner.launch.measurement.samples
    if (cut := sum(sample.cut_short for sample in samples) / len(samples)) > 0.5:
        yield (
            f"The output limit cut {cut:.0%} of replies short, and acceptance can differ later in a reply. "
            "Raise --max-tokens if production allows longer replies."
        )


def _not_searched(plan: Plan, evidence: Evidence, answer: Answer) -> Iterator[str]:
    if answer.cut_short:
        yield f"The search stopped early, so a faster config may exist. {answer.cut_short}"
    every_length = {drafter.label: list(drafter.lengths) for drafter in plan.space.drafters}
    named = {*plan.options.draft, *plan.options.method}
    for each in untried(plan, evidence, answer.cut_short):
        was_left_out = not each.lengths and named & set(each.drafter.split(" ", 1))
        if was_left_out or (not answer.cut_short and each.lengths == every_length.get(each.drafter)):
            yield f"{each.drafter} was not measured. {each.reason}"


def _doubts(evidence: Evidence, chosen: Candidate) -> Iterator[str]:
    measurements = [judged.launch.measurement for judged in evidence.usable[chosen]]
    contest = Contest(evidence, chosen, BASELINE)
    if contest.pairs and contest.outruns_its_steps:
        yield (
            "The speed-up is larger than the tokens per step can explain. Something may have slowed the "
            "baseline's launches, so count on the low end of the interval."
        )
    if evidence.question.pools_acceptance(chosen) and (loads := loads_apart(measurements)):
        yield (
            f"Acceptance at {' and '.join(load.label for load in loads)} is not what it is at other loads. "
            "The speed-up may not hold at loads that were not measured."
        )


def _limit_warnings(plan: Plan, usable: Sequence[Judged], winner: Judged) -> Iterator[str]:
    misses = [(judged, worst_miss(judged.runs, plan.goal)) for judged in usable]
    missed = [(judged, miss) for judged, miss in misses if miss]
    if len(missed) == len(misses):
        opening = "Nothing meets the latency limits. The nearest miss is"
    else:
        opening = "The answer missed a latency limit in one of its launches:"
        missed = [(judged, miss) for judged, miss in missed if judged.candidate == winner.candidate]
    if missed:
        judged, miss = min(missed, key=lambda pair: pair[1].factor)
        yield (
            f"{opening} {judged.candidate.label}, with {miss.measured_ms:.4g} ms against {miss.limit.label} "
            f"at {miss.load.label}."
        )


def notes(plan: Plan, evidence: Evidence, answer: Answer | None) -> Iterator[str]:
    if answer and (fault := evidence.sampling_fault(answer.candidate)):
        yield f"Without --greedy-only the answer would have been rejected: {fault}."
    if not evidence.ranking:
        return
    baseline = evidence.search[BASELINE]
    speculative = [evidence.search[candidate] for candidate in evidence.ranking if candidate.drafter]
    if len(plan.loads) > 1 and answer and answer.candidate.drafter:
        yield from _where_it_pays(plan, evidence, speculative)
    yield from _beyond_graphs(plan, speculative, baseline)
    yield from _graphs_given_up(speculative, baseline)


def _beyond_graphs(plan: Plan, speculative: Sequence[Judged], baseline: Judged) -> Iterator[str]:
    """A step verifies K + 1 tokens a request, and vLLM runs a step eagerly if no graph is that large."""
    most_requests = plan.deployment.whole_number("max-num-seqs") or math.inf

    def overflow(judged: Judged) -> int:
        requests = math.ceil(min(max(map(requests_in_flight, judged.runs)), most_requests))
        tokens = requests * (judged.candidate.length + 1)
        return tokens if tokens > (judged.launch.measurement.graph_tokens or math.inf) else 0

    affected = [judged for judged in speculative if not judged.candidate.is_schedule and overflow(judged)]
    if affected and not overflow(baseline):
        shortest = min(affected, key=lambda judged: judged.candidate.length)
        yield (
            f"From K={shortest.candidate.length} up, steps at the highest load outgrew vLLM's largest graph "
            f"({shortest.launch.measurement.graph_tokens} tokens), which slows them. To try those lengths "
            f"with graphs, add --max-cudagraph-capture-size {max(map(overflow, affected))} after `--`."
        )


def _graphs_given_up(speculative: Sequence[Judged], baseline: Judged) -> Iterator[str]:
    told = set(baseline.launch.measurement.graph_downgrades)
    for judged in speculative:
        for warning in judged.launch.measurement.graph_downgrades:
            if warning not in told:
                told.add(warning)
                yield f"vLLM gave up a graph mode for {judged.candidate.label}, which may slow it: {warning}"


def _where_it_pays(plan: Plan, evidence: Evidence, speculative: Sequence[Judged]) -> Iterator[str]:
    speedups = (
        [speedup_of(evidence, j.launch, level) for j in speculative] for level in range(len(plan.loads))
    )
    pays = [any(speedup and speedup.low > 1 for speedup in at_load) for at_load in speedups]
    paying = [load.label for load, paid in zip(plan.loads, pays, strict=True) if paid]
    if all(pays):
        yield f"Speculation still pays at the highest load measured, {paying[-1]}."
    elif paying:
        others = [load.label for load, paid in zip(plan.loads, pays, strict=True) if not paid]
        yield f"Speculation pays at {' and '.join(paying)}, and stops paying at {' and '.join(others)}."
