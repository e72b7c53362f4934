"""Write simulated sweeps in the shape of data/amd-sweeps.csv. No figure in them is a measurement.

    python benchmarks/simulated_sweeps.py OUT.csv [--seed 0] [--sweeps 120] [--noise 0.01] [--drafters N]

`target` names the shape of the verification cost, and `workload` the load and the sweep's number.
"""

import argparse
import csv
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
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
BLOCK_METHODS = ("dflash", "dspark")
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


@dataclass(frozen=True)
class Drafting:
    """How well a drafter guesses, and what its steps cost."""

    method: str
    verify: Callable[[int], float]
    step_cost: float
    token_cost: float
    first: float
    decay: float = 1.0
    dilution: float = 0.0
    drafted: float = 1.0

    @classmethod
    def draw(cls, rng: random.Random, method: str, verify: Callable[[int], float]) -> "Drafting":
        step_cost, token_cost = (rng.uniform(*bounds) for bounds in DRAFTING[method])
        first = rng.uniform(0.35, 0.8) if method == "ngram" else rng.uniform(0.55, 0.95)
        decay = rng.uniform(0.96, 1.005)
        dilution = rng.choice([0, rng.uniform(0, 0.4 if method in BLOCK_METHODS else 0.15)])
        drafted = rng.uniform(0.1, 0.8) if method == "ngram" else 1
        return cls(method, verify, step_cost, token_cost, first, decay, dilution, drafted)

    def onward(self, length: int) -> list[float]:
        """The chance of getting past each position, having got to it."""
        chances = (min(self.first * self.decay**position, 0.98) for position in range(length))
        return [chance ** (length / 4) ** self.dilution for chance in chances]

    def cost(self, length: int, drafted: float) -> float:
        """Of a step, where this share of steps have a draft."""
        return self.step_cost + drafted * (self.verify(length) + self.token_cost * length) + 1 - drafted


def draw_space(
    rng: random.Random, number: int, drafters: int | None = None
) -> tuple[str, str, list[Drafting]]:
    """The shape of the cost, the load and the drafters. Any twenty numbers in a row have every pairing."""
    shape, load = SHAPES[number % len(SHAPES)], list(LOADS)[number % len(LOADS)]
    verify = verification_cost(rng, shape, load)
    methods = rng.sample(list(DRAFTING), drafters or rng.randint(1, 5))
    return shape, load, [Drafting.draw(rng, method, verify) for method in methods]


def drafter_rows(drafting: Drafting, longest: int) -> Iterator[tuple[int, float, list[float]]]:
    """Each length with its true speed-up and its acceptance."""
    for length in range(1, longest + 1):
        rates = list(accumulate(drafting.onward(length), mul))
        yield length, (1 + drafting.drafted * sum(rates)) / drafting.cost(length, drafting.drafted), rates


def write_sweeps(
    path: Path, seed: int, sweeps: int, noise: float, longest: int = 15, drafters: int | None = None
) -> None:
    rng, jitter = random.Random(seed), random.Random(f"noise {seed}")
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for number in range(sweeps):
            shape, load, space = draw_space(rng, number, drafters)
            sweep = [shape, "simulated", f"{load}-{number}"]
            table.writerow([*sweep, "none", "", 0, round(1000 * jitter.gauss(1, noise), 1), ""])
            for drafting in space:
                method = drafting.method
                draft = "" if method in ("mtp", "ngram") else f"simulated/{method}"
                for length, speedup, rates in drafter_rows(drafting, longest):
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
