"""What the measurements say beside the answer, as sentences for the user."""

import math
from collections.abc import Iterator, Sequence

from spectune.decide.judging import Judged
from spectune.planning.plan import Plan
from spectune.stats.limits import requests_to_judge, worst_miss
from spectune.stats.speed import gain, interval, requests_in_flight
from spectune.trial.prompts import LEAST_REPLY_TOKENS


def count_too_long(launches: Sequence[Judged]) -> int:
    baselines = (judged.launch.measurement for judged in launches if not judged.candidate.drafter)
    tight = {request for measurement in baselines for request in measurement.tight_requests}
    return sum(room < LEAST_REPLY_TOKENS for _, _, room in tight)


def warnings(plan: Plan, launches: Sequence[Judged], winner: Judged) -> Iterator[str]:
    usable = [judged for judged in launches if judged.usable]
    if not any(judged.candidate.drafter for judged in usable) and len(usable) < len(launches):
        yield "Every speculative candidate that was tried failed or was rejected."
    incumbent = next((j for j in launches if j.candidate == plan.incumbent and not j.usable), None)
    if incumbent:
        yield f"The deployment's present speculative config is not safe to keep. {incumbent.reason}"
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


def notes(plan: Plan, ranking: Sequence[Judged], baseline: Judged) -> Iterator[str]:
    speculative = [judged for judged in ranking if judged.candidate.drafter]
    if len(plan.loads) > 1 and speculative:
        yield from _where_it_pays(plan, speculative, baseline)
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


def _where_it_pays(plan: Plan, speculative: Sequence[Judged], baseline: Judged) -> Iterator[str]:
    pays = [
        any(interval([gain([judged.runs[level]], [run], plan.goal)]).low > 1 for judged in speculative)
        for level, run in enumerate(baseline.runs)
    ]
    paying = [load.label for load, paid in zip(plan.loads, pays, strict=True) if paid]
    if all(pays):
        yield f"Speculation still pays at the highest load measured, {paying[-1]}."
    elif paying:
        others = [load.label for load, paid in zip(plan.loads, pays, strict=True) if not paid]
        yield f"Speculation pays at {' and '.join(paying)}, and stops paying at {' and '.join(others)}."
