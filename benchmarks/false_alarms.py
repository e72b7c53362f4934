"""How often the output check rejects a healthy launch, and how often a faulty one, in simulation.

    python benchmarks/false_alarms.py

The model is that of tests/simulated_replies.py. A healthy candidate's verifying pass is a third noisier than
the baseline's decoding. The benchmark fails if any cell rejects over 0.2% of healthy launches.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from spectune.stats.output_check import wrong_output
from spectune.stats.token_odds import Sampling
from tests.simulated_replies import Fault, Model, checked_launch, mismatch

MOST_REJECTED = 0.002
EXTRA_NOISE = 1.33
MODELS = {
    "small bf16": Model(0.25, noise=0.04),
    "large bf16": Model(0.7, noise=0.04),
    "FP8 MoE": Model(0.6, noise=0.15, rerouted=0.03),
}
TRAFFIC = {
    "greedy": Sampling(0),
    "0.2": Sampling(0.2),
    "0.5, cut": Sampling(0.5, top_k=20, top_p=0.9),
    "1.0": Sampling(1.0),
}
#: The least that the check scores, and what a slow start leaves it time for.
SIZES = {"least": {"timed": (3, 48), "batches": 2}, "ample": {"timed": (6, 150), "batches": 6}}
FAULTS = {
    "temperature ignored": Fault(temperature=1),
    "1.5x hotter": Fault(heat=1.5),
    "2% unverified": Fault(unverified=0.02),
    "half lenient": Fault(lenient=0.5),
    "5% garbage": Fault(garbage=0.05),
}
#: Healthy launches for each baseline.
CANDIDATES = 4


def rejected(cell: tuple[str, str, str], fault: Fault, seeds: range) -> float:
    model, traffic, size = MODELS[cell[0]], TRAFFIC[cell[1]], SIZES[cell[2]]
    verdicts = []
    for seed in seeds:
        launch = partial(checked_launch, np.random.default_rng([seed, 1]), seed, model, traffic, **size)
        known = launch()
        for own in (launch(fault=fault, extra_noise=EXTRA_NOISE) for _ in range(CANDIDATES)):
            wrong = wrong_output(own.scores, known.scores) or wrong_output(
                own.probe_scores, known.probe_scores
            )
            verdicts.append(wrong is not None)
    return sum(verdicts) / len(verdicts)


def run_cell(cell: tuple[str, str, str], seeds: range) -> dict[str, Any]:
    faults = {name: rejected(cell, fault, seeds[:25]) for name, fault in FAULTS.items()}
    return {"cell": cell, "healthy": rejected(cell, Fault(), seeds), **faults}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--launches", type=int, default=2000, help="healthy ones, for each cell")
    parser.add_argument("--first-seed", type=int, default=1_000_000, help="tuning used seeds below 10,000")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each CPU)")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.launches // CANDIDATES)
    for name, model in MODELS.items():
        divergence, differ = mismatch(model, EXTRA_NOISE)
        print(f"{name}: the passes differ by {divergence:.4f} nats, and in {differ:.1%} of top choices")
    print(f"{'':29}healthy", *FAULTS, sep="  ")
    rows = []
    with ProcessPoolExecutor(options.jobs) as workers:
        for row in workers.map(partial(run_cell, seeds=seeds), product(MODELS, TRAFFIC, SIZES)):
            rows.append(row)
            faults = (f"{row[name]:{len(name)}.0%}" for name in FAULTS)
            print(f"{' / '.join(row['cell']):30}{row['healthy']:6.2%}", *faults, sep="  ", flush=True)
    passed = all(row["healthy"] <= MOST_REJECTED for row in rows)
    print(json.dumps({"simulated": True, "launches": options.launches, "passed": passed, "cells": rows}))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
