"""How often a study's conclusion is true, in simulation. No server runs.

    python benchmarks/trust.py

The product's own stopping rules and decisions run whole studies on the machine of tests/simulated_study.py,
and are told nothing about it. A study has 1,000 conversations at one stream, a drafter with the cell's true
speed-up, and another that is 20% slower. A cell with `ties` has three drafters that all gain nothing, which
gives luck three chances. The JSON is printed last, and the exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1]))

from spectune.core.candidate import BASELINE
from spectune.decide.contest import Contest
from tests.simulated import candidate
from tests.simulated_study import Machine, SimulatedStudy

TROUBLES = {"drift": {"drift": 0.05}, "stalls": {"stalls": 1.0}, "gpus": {"gpus": (1.0, 1.04)}}
CONDITIONS = {"steady": {}, **TROUBLES, "all": {k: v for each in TROUBLES.values() for k, v in each.items()}}
#: Prompts take half of the time, and their speed varies by 10% between launches.
PREFILL = {"prefill_ms_per_token": 4.0, "prefill_noise": 0.1}
#: By noise and true speed-up: the outcome that must be reached, and in what share of studies.
DECISIONS = {
    (0.01, 1.0): ("no_gain", 0.9),
    (0.01, 1.05): ("gain", 0.8),
    (0.01, 2.0): ("gain", 0.99),
    (0.05, 1.15): ("gain", 0.8),
    (0.12, 1.5): ("gain", 0.9),
}
#: The baseline, two drafters and one pair: what a study took when it assumed its noise.
LAUNCHES_FOR_A_LARGE_GAIN = 5


@dataclass(frozen=True)
class Cell:
    noise: float
    condition: str
    speedup: float
    ties: bool = False


def cells() -> list[Cell]:
    found = []
    for noise in (0.01, 0.05, 0.12):
        speedups = sorted({1.0, 1.1, *(speedup for own, speedup in DECISIONS if own == noise)})
        # More noise hides a single trouble, so there they come all at once.
        for condition in CONDITIONS if noise == 0.01 else ("steady", "all"):
            found += [Cell(noise, condition, speedup) for speedup in speedups]
        found.append(Cell(noise, "all", 1.0, ties=True))
    return [*found, Cell(0.01, "prefill", 1.0), Cell(0.01, "prefill", 1.1)]


def run_cell(cell: Cell, seeds: range) -> dict[str, Any]:
    others = (1.0, 1.0) if cell.ties else (0.8,)
    truth = {candidate(name): cell.speedup * share for name, share in zip("abc", (1, *others), strict=False)}
    machine = replace(Machine(cell.noise), **CONDITIONS.get(cell.condition, PREFILL))
    seen: Counter[str] = Counter()
    launches = []
    for seed in seeds:
        # Either drafter may be launched first.
        study = SimulatedStudy(2 * seed, dict(list(truth.items())[:: (-1) ** seed]), machine)
        answer = study.run()
        shown = answer.challenger or Contest(study.evidence, answer.candidate, BASELINE)
        seen[answer.outcome] += 1
        seen["false_gain"] += answer.outcome == "gain" and truth[answer.candidate] <= 1
        seen["covered"] += shown.speedup.low <= truth[shown.own] <= shown.speedup.high
        launches.append(len(study.launches))
    shares = {
        name: seen[name] / len(seeds) for name in ("gain", "no_gain", "inconclusive", "false_gain", "covered")
    }
    counts = {
        "median_launches": sorted(launches)[len(seeds) // 2],
        "mean_launches": sum(launches) / len(seeds),
    }
    return {**vars(cell), **shares, **counts}


def misses(row: dict[str, Any]) -> list[str]:
    checks = {
        "confirms a gain that does not exist": row["false_gain"] > 0.05,
        "calls a true gain no_gain": row["speedup"] >= 1.1 and row["no_gain"] > 0.05,
        "its interval misses the truth": row["covered"] < 0.9,
    }
    may_stay_open = row["ties"] or row["condition"] == "prefill"
    if not may_stay_open and (decision := DECISIONS.get((row["noise"], row["speedup"]))):
        checks[f"too rarely says {decision[0]}"] = row[decision[0]] < decision[1]
    if row["speedup"] == 2:
        checks["takes too many launches"] = row["median_launches"] > LAUNCHES_FOR_A_LARGE_GAIN
    return [name for name, missed in checks.items() if missed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=2000, help="for each cell")
    parser.add_argument("--first-seed", type=int, default=1_000_000, help="tuning used seeds below 10,000")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each CPU)")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    print("noise condition  truth    gain no_gain  unsure   false covered  launches")
    rows = []
    with ProcessPoolExecutor(options.jobs) as workers:
        for row in workers.map(partial(run_cell, seeds=seeds), cells()):
            rows.append({**row, "misses": misses(row)})
            shares = "".join(
                f"{row[n]:8.1%}" for n in ("gain", "no_gain", "inconclusive", "false_gain", "covered")
            )
            name = f"{row['noise']:5.0%} {row['condition'] + ' ties' * row['ties']:9}{row['speedup']:6.2f}"
            print(f"{name} {shares}{row['mean_launches']:10.2f}  {'; '.join(rows[-1]['misses'])}", flush=True)
    passed = not any(row["misses"] for row in rows)
    print(json.dumps({"simulated": True, "studies": options.studies, "passed": passed, "cells": rows}))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
