"""How much speed a study's final answer loses against the true best, in simulation. No server runs.

    python benchmarks/regret.py [--no-sweep]

The spaces are those of simulated_sweeps.py: 1 to 5 drafters, K from 1 to 15, five shapes of cost and four
levels of it. The product's own stopping rules, estimators, search and confirmation run whole studies on the
machine of tests/simulated_space.py, with 2% noise between launches. Launches of the search leave out the
baseline. The JSON is printed last, and the exit status is 1 if a study with sweeps misses a target.
"""

import argparse
import json
import random
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.simulated_sweeps import BLOCK_METHODS, draw_space
from spectune.core.candidate import BASELINE
from tests.simulated_space import SimulatedSpace
from tests.simulated_study import Machine

LAUNCH_NOISE = 0.02
LARGE_REGRET = 0.04
TARGETS = {"mean_regret": 0.005, "share_large": 0.01}


@dataclass(frozen=True)
class Row:
    seed: int
    regret: float
    best_is_block: bool
    search_launches: int
    launches: int


def study_of(seed: int, may_sweep: bool = True) -> SimulatedSpace:
    *_, space = draw_space(random.Random(f"space {seed}"), seed)
    return SimulatedSpace(seed, machine=Machine(LAUNCH_NOISE), space=space, may_sweep=may_sweep)


def run_study(seed: int, may_sweep: bool = True) -> Row:
    study = study_of(seed, may_sweep)
    regret, best = study.regret(study.run().candidate), study.best.drafter
    searched = sum(not each.is_fresh and each.candidate != BASELINE for each in study.launches)
    return Row(seed, regret, bool(best and best.method in BLOCK_METHODS), searched, len(study.launches))


def figures(rows: Sequence[Row]) -> dict[str, float]:
    worst = max(rows, key=lambda row: row.regret)
    return {
        "studies": len(rows),
        "mean_regret": fmean(row.regret for row in rows),
        "share_large": fmean(row.regret > LARGE_REGRET for row in rows),
        "worst_regret": worst.regret,
        "worst_seed": worst.seed,
        "search_launches": fmean(row.search_launches for row in rows),
        "launches": fmean(row.launches for row in rows),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=1600)
    parser.add_argument("--first-seed", type=int, default=1_000_000, help="tuning used seeds below 100,000")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each CPU)")
    parser.add_argument("--no-sweep", action="store_true", help="launch every length by itself")
    options = parser.parse_args()
    if options.studies < 1 or options.first_seed < 0:
        parser.error("--studies must be at least 1, and --first-seed at least 0")
    seeds = range(options.first_seed, options.first_seed + options.studies)
    with ProcessPoolExecutor(options.jobs) as workers:
        rows = list(workers.map(partial(run_study, may_sweep=not options.no_sweep), seeds, chunksize=5))

    groups = {
        "any": rows,
        "a block drafter": [row for row in rows if row.best_is_block],
        "the rest": [row for row in rows if not row.best_is_block],
    }
    found = {name: figures(own) for name, own in groups.items() if own}
    print(f"{'true best':17}studies  mean regret  over {LARGE_REGRET:.0%}   worst  search launches  launches")
    for name, each in found.items():
        regrets = f"{each['mean_regret']:13.2%}{each['share_large']:9.2%}{each['worst_regret']:8.2%}"
        print(f"{name:17}{each['studies']:7}{regrets}{each['search_launches']:17.2f}{each['launches']:10.2f}")
    passed = all(found["any"][name] <= target for name, target in TARGETS.items())
    print(json.dumps({"simulated": True, "sweeps": not options.no_sweep, "passed": passed, "groups": found}))
    sys.exit(not (passed or options.no_sweep))


if __name__ == "__main__":
    main()
