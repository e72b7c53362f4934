"""Write simulated sweeps in the shape of data/amd-sweeps.csv. No figure in them is a measurement.

    python benchmarks/simulated_sweeps.py OUT.csv [--seed 0] [--sweeps 120] [--noise 0.01] [--drafters N]

`target` names the shape of the verification cost, and `workload` the load and the sweep's number.
"""

import argparse
import csv
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path

SHAPES = ("linear", "knee", "power", "stairs", "scaled")
#: The range of the cost of verifying one more token, in baseline steps.
LOADS = {"one-stream": (0.003, 0.03), "light": (0.03, 0.12), "busy": (0.12, 0.35), "saturated": (0.35, 1.0)}
#: Ranges of the cost of drafting: for a step, and for each token.
DRAFTING = {
    "mtp": ((0.0, 0.1), (0.02, 0.12)),
    "eagle3": ((0.0, 0.15), (0.02, 0.1)),
    "draft_model": ((0.0, 0.1), (0.08, 0.3)),
    "dflash": ((0.1, 0.4), (0.0, 0.01)),
    "dspark": ((0.1, 0.5), (0.0, 0.03)),
    "ngram": ((0.0, 0.1), (0.0, 0.0)),
}
COLUMNS = (
    "target",
    "hardware",
    "workload",
    "method",
    "draft",
    "num_speculative_tokens",
    "output_tokens_per_second",
    "acceptance_per_position",
)


def verification_cost(rng: random.Random, shape: str, load: str) -> Callable[[int], float]:
    """What a step of the target costs at length K, in baseline steps."""
    slope, fixed = rng.uniform(*LOADS[load]), 1 + rng.uniform(0, 0.25)
    knee, power, stair = rng.uniform(1, 9), rng.uniform(0.55, 1.4), rng.choice([2, 4, 8])
    scale = rng.uniform(1, 2.5)
    return {
        "linear": lambda k: fixed + slope * k,
        "knee": lambda k: fixed + slope * (0.1 * k + 2 * max(k - knee, 0)),
        "power": lambda k: fixed + slope * k**power,
        "stairs": lambda k: fixed + slope * (0.2 * k + stair * (k // stair)),
        "scaled": lambda k: scale * (1 + 2 * slope * k) ** 0.7,
    }[shape]


def drafter_rows(
    rng: random.Random, method: str, verify: Callable[[int], float], longest: int
) -> Iterator[tuple[int, float, list[float]]]:
    """Each length with its true speed-up and its acceptance."""
    step_cost, token_cost = (rng.uniform(*bounds) for bounds in DRAFTING[method])
    block = method in ("dflash", "dspark")
    first = rng.uniform(0.35, 0.8) if method == "ngram" else rng.uniform(0.55, 0.95)
    decay = rng.uniform(0.96, 1.005)
    dilution = rng.choice([0, rng.uniform(0, 0.4 if block else 0.15)])
    drafted = rng.uniform(0.1, 0.8) if method == "ngram" else 1
    for length in range(1, longest + 1):
        onward = [
            min(first * decay**position, 0.98) ** (length / 4) ** dilution for position in range(length)
        ]
        rates = [math.prod(onward[: position + 1]) for position in range(length)]
        cost = step_cost + drafted * (verify(length) + token_cost * length) + 1 - drafted
        yield length, (1 + drafted * sum(rates)) / cost, rates


def write_sweeps(
    path: Path, seed: int, sweeps: int, noise: float, longest: int = 15, drafters: int | None = None
) -> None:
    rng, jitter = random.Random(seed), random.Random(f"noise {seed}")
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for number in range(sweeps):
            shape, load = SHAPES[number % len(SHAPES)], list(LOADS)[number % len(LOADS)]
            verify = verification_cost(rng, shape, load)
            sweep = [shape, "simulated", f"{load}-{number}"]
            table.writerow([*sweep, "none", "", 0, round(1000 * jitter.gauss(1, noise), 1), ""])
            for method in rng.sample(list(DRAFTING), drafters or rng.randint(1, 5)):
                draft = "" if method in ("mtp", "ngram") else f"simulated/{method}"
                for length, speedup, rates in drafter_rows(rng, method, verify, longest):
                    speed = round(1000 * speedup * jitter.gauss(1, noise), 1)
                    table.writerow(
                        [*sweep, method, draft, length, speed, " ".join(f"{p:.3f}" for p in rates)]
                    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sweeps", type=int, default=120)
    parser.add_argument("--noise", type=float, default=0.01, help="relative noise of each row's speed")
    parser.add_argument("--longest", type=int, default=15, help="K runs from 1 to this")
    parser.add_argument("--drafters", type=int, choices=range(1, len(DRAFTING) + 1), help="default: 1 to 5")
    args = parser.parse_args()
    write_sweeps(args.out, args.seed, args.sweeps, args.noise, args.longest, args.drafters)


if __name__ == "__main__":
    main()
