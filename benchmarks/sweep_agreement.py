"""Whether a sweep's step time and tokens per step are those of static launches, on real vLLM.

    python benchmarks/sweep_agreement.py [CASE...]

It needs the builds and drafts of `make vllm-builds`, and gives each server one core. Each case is launched
as a sweep, statically at three lengths, and then all that again in the other order, on the same prompts.

A ratio is the sweeps' over the static launches', and `margin` is its 95% interval either way. For step time
that comes from the scatter between repeated launches, and for tokens per step from the prompts: the two sides
share those, so it is the error of what differs between them.
"""

import argparse
import math
import os
import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

import harness

from spectune.core.candidate import Candidate
from spectune.core.effort import Effort
from spectune.core.launch import SEARCH_STAGE
from spectune.core.measurement import Measurement, ReplySteps
from spectune.decide.evidence import Evidence
from spectune.decide.question import question_of
from spectune.decide.situation import LaunchRequest
from spectune.planning.options import read_options
from spectune.planning.plan import Plan, make_plan
from spectune.running.places import placed
from spectune.running.specs import trial_spec
from spectune.stats.acceptance import tokens_per_step
from spectune.stats.estimate import combine
from spectune.stats.noise import noise_of_repeats
from spectune.stats.speed import step_time_ms
from spectune.stats.swept import SweepReading
from spectune.trial.isolated import TrialProcess
from spectune.trial.prompts import Pool
from tests.real_vllm import BUILDS, DRAFTS, ENV, SERVER_ARGS, TARGET, TRAINING_PROMPTS

_OLD, _NEW = {"vllm": BUILDS["0.32.0"]}, {"vllm": BUILDS["0.36.0"], "profile": TRAINING_PROMPTS}
CASES = {
    "ngram": {**_OLD, "model": TARGET, "method": "ngram"},
    "draft_model": {**_OLD, "model": TARGET, "draft": "HuggingFaceTB/SmolLM2-135M"},
    "eagle3": {**_NEW, "model": TARGET, "draft": DRAFTS / "eagle3"},
    "mtp": {**_NEW, "model": DRAFTS / "mtp-target", "method": "mtp"},
}
SWEPT, COMPARED = (1, 2, 3, 4, 5), (1, 3, 5)


def measure(plan: Plan, length: int, lengths: tuple[int, ...] = ()) -> Measurement:
    candidate, (place, *_) = Candidate(plan.space.drafters[0], length), plan.site.places
    request = LaunchRequest(candidate, SEARCH_STAGE, "", Effort(precision=0.05), probe=False, lengths=lengths)
    spec = trial_spec(plan, Evidence(question_of(plan), ()), request, math.inf)
    with tempfile.TemporaryDirectory() as folder:
        *_, measurement = TrialProcess(placed(spec, place.command, place.gpus), Path(folder, "log")).events()
    if measurement.failure:
        raise SystemExit(f"{candidate.label}: {measurement.failure}")
    return measurement


def replies_of(measurements: list[Measurement]) -> list[ReplySteps]:
    return [reply for each in measurements for reply in (*each.runs[0].acceptance, *each.burst.acceptance)]


def compare(swept: list[Measurement], static: list[Measurement], step_margin: float) -> dict[str, Any]:
    own_ms, other_ms = (fmean(step_time_ms(each.runs[0]) for each in side) for side in (swept, static))
    sides = [replies_of(swept), replies_of(static)]
    shared = set.intersection(*({(r.conversation, r.turn) for r in side} for side in sides))
    own, other = (tokens_per_step([r for r in side if (r.conversation, r.turn) in shared]) for side in sides)
    tokens = combine([(1, own), (-1, other)])
    return {
        "step_ms": {"swept": own_ms, "static": other_ms, "ratio": own_ms / other_ms, "margin": step_margin},
        "tokens_per_step": {
            "swept": own.value,
            "static": other.value,
            "ratio": tokens.value,
            "margin": tokens.margin(0.95),
            "prompts": len(shared),
        },
    }


def with_limits(pool: Pool, limits: list[int]) -> Pool:
    return {
        number: tuple(replace(each, params={**each.params, "max_tokens": limit}) for each in turns)
        for (number, turns), limit in zip(pool.items(), cycle(limits))
    }


def run_case(case: str, limits: list[int]) -> dict[int, Any]:
    given = {**CASES[case], "temperature": 0, "max_tokens": max(limits), "server_args": SERVER_ARGS}
    plan = make_plan(read_options(**given))
    pool = with_limits(plan.pools.search[0] | plan.pools.confirmation[0], limits)
    plan = replace(plan, pools=replace(plan.pools, search=(pool,)))
    sweeps, static = [measure(plan, SWEPT[-1], SWEPT)], {length: [] for length in COMPARED}
    for length in (*COMPARED, *reversed(COMPARED)):
        static[length].append(measure(plan, length))
    sweeps.append(measure(plan, SWEPT[-1], SWEPT))
    repeats = ([math.log(step_time_ms(each.runs[0])) for each in own] for own in static.values())
    margin = noise_of_repeats(repeats).margin(0.95, pairs=2)
    return {
        length: compare(
            [SweepReading(each.sweep).measurement_at(length, each) for each in sweeps], own, margin
        )
        for length, own in static.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--tokens", type=int, nargs="+", default=[48], help="output limits, taken in turn")
    options = parser.parse_args()
    cases = options.cases or list(CASES)
    if unknown := set(cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}")
    os.environ.update(ENV)
    for case in cases:
        print(harness.as_json({case: run_case(case, options.tokens)}), flush=True)


if __name__ == "__main__":
    main()
