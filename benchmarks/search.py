"""Replay recorded sweeps through spectune's study, which sees only the rows that it launches.

    python benchmarks/search.py TABLE.csv [--picks OUT.jsonl]

TABLE.csv is shaped like data/amd-sweeps.csv. Without --picks, the other samplers are run too,
unless --slots or --score-error asks how the guided one fares in parallel or under noise.
Regret is the speed lost against the sweep's best row.
"""

import argparse
import csv
import json
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from statistics import mean

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.observation import Observation
from spectune.decide.samplers import propose
from spectune.decide.search_state import SearchState
from spectune.search_spaces.drafter import Drafter

Sweep = dict[Candidate, Observation]
#: A sweep, and what was launched from it.
Run = tuple[Sweep, list[Candidate]]


@dataclass
class Search:
    """The search alone, with rows of a table for launches."""

    drafters: list[Drafter]
    sampler: str = "guided"
    history: list[Observation] = field(default_factory=list)
    required: list[Candidate] = field(default_factory=list)
    seed: int = 0
    in_flight: list[Candidate] = field(default_factory=list)

    def ask(self) -> Candidate | None:
        state = SearchState(self.drafters, self.history, self.in_flight, self.required)
        if candidate := propose(state, self.sampler, self.seed):
            self.in_flight.append(candidate)
        return candidate

    def tell(self, observation: Observation) -> None:
        self.in_flight.remove(observation.candidate)
        self.history = [*self.history, observation]


def read_sweeps(path: Path) -> dict[tuple[str, str], Sweep]:
    """The rows of each target and workload."""
    sweeps: dict[tuple[str, str], Sweep] = defaultdict(dict)
    with path.open(newline="", encoding="utf-8-sig") as file:
        table = csv.DictReader(file, restval="")
        for row in table:
            try:
                observation = read_row(row)
                sweep = sweeps[row["target"], row["workload"]]
            except KeyError as error:
                raise ValueError(f"the column {error} is missing") from None
            except ValueError as error:
                raise ValueError(f"line {table.line_num}: {error}") from None
            if observation.candidate in sweep:
                raise ValueError(f"line {table.line_num} repeats {observation.candidate.label}")
            sweep[observation.candidate] = observation
    if not sweeps:
        raise ValueError("it has no rows")
    for (target, workload), sweep in sweeps.items():
        if BASELINE not in sweep or not sweep[BASELINE].score:
            raise ValueError(f"{target} on {workload} has no baseline (a row with method none, and a speed)")
    return sweeps


def read_row(row: dict[str, str]) -> Observation:
    """A row with no speed is a launch that failed."""
    candidate = BASELINE
    if row["method"] != "none":
        candidate = Candidate(
            Drafter(row["method"], row["draft"] or None), int(row["num_speculative_tokens"])
        )
        if candidate.length < 1:
            raise ValueError("num_speculative_tokens must be at least 1")
    if not row["output_tokens_per_second"].strip():
        return Observation(candidate, "failed")
    speed = float(row["output_tokens_per_second"])
    rates = tuple(map(float, row["acceptance_per_position"].split()))
    if not 0 <= speed < math.inf or not all(0 <= rate <= 1 for rate in rates):
        raise ValueError("the speed must be 0 or more, and acceptance rates between 0 and 1")
    # Part of a list would understate the tokens per step.
    return Observation(
        candidate, "complete", speed, acceptance=rates if len(rates) == candidate.length else ()
    )


def drafters_of(sweep: Sweep) -> list[Drafter]:
    lengths = defaultdict(list)
    for candidate in sweep:
        if candidate.drafter:
            lengths[candidate.drafter.method, candidate.drafter.draft].append(candidate.length)
    return [Drafter(method, draft, tuple(sorted(ks))) for (method, draft), ks in lengths.items()]


def replay(sweep: Sweep, sampler: str, seed: int = 0, slots: int = 1) -> list[list[Candidate]]:
    """The launches in rounds of up to `slots` at once. The baseline is the first."""
    search = Search(drafters_of(sweep), sampler=sampler, seed=seed)
    rounds = []
    while launched := [candidate for _ in range(slots) if (candidate := search.ask())]:
        rounds.append(launched)
        for candidate in launched:
            search.tell(sweep[candidate])
    return rounds


def launches(sweep: Sweep, sampler: str, seed: int = 0) -> list[Candidate]:
    return list(chain(*replay(sweep, sampler, seed)))


def pick(sweep: Sweep, launched: list[Candidate]) -> Candidate:
    return max(launched, key=lambda candidate: sweep[candidate].score or 0)


def regret(sweep: Sweep, picked: Candidate) -> float:
    speeds = {candidate: observation.score or 0 for candidate, observation in sweep.items()}
    return 1 - speeds[picked] / max(speeds.values())


def summary(name: str, runs: list[Run], picks: list[Candidate] | None = None) -> str:
    picks = picks or [pick(*run) for run in runs]
    counts = [len(launched) - 1 for _, launched in runs]
    share = sum(counts) / max(sum(len(sweep) - 1 for sweep, _ in runs), 1)
    regrets = [regret(sweep, picked) for (sweep, _), picked in zip(runs, picks, strict=True)]
    return f"{name:30}{mean(counts):9.2f}{share:9.1%}{mean(regrets):13.2%}{max(regrets):14.2%}"


def as_row(candidate: Candidate) -> list[str | int]:
    drafter = candidate.drafter
    return [drafter.method, drafter.draft or "", candidate.length] if drafter else ["none", "", 0]


def compare(guided: list[Run], seeds: int) -> None:
    for sampler in ("tpe", "random"):
        runs = [(sweep, launches(sweep, sampler, seed)) for seed in range(seeds) for sweep, _ in guided]
        print(summary(sampler, runs))
        cut = [(sweep, run[: len(own)]) for (sweep, run), (_, own) in zip(runs, guided * seeds, strict=True)]
        print(summary(f"{sampler}, cut to guided's count", cut))
    print(summary("grid", [(sweep, launches(sweep, "grid")) for sweep, _ in guided]))


def in_parallel(guided: list[Run], slots: int) -> None:
    replays = [(sweep, replay(sweep, "guided", slots=slots)) for sweep, _ in guided]
    print(summary(f"guided, {slots} at once", [(sweep, list(chain(*rounds))) for sweep, rounds in replays]))
    alone, together = mean(len(run) for _, run in guided), mean(len(rounds) for _, rounds in replays)
    print(f"rounds of launches: {alone:.2f} against {together:.2f}, {alone / together:.2f}x fewer")


def on_few_prompts(sweep: Sweep, error: float, rng: random.Random) -> Sweep:
    """Simulated sampling error. It moves acceptance and speed together, and half is common to a drafter."""
    common = {drafter.key: rng.gauss(0, 1) for drafter in drafters_of(sweep)}
    noisy = {}
    for candidate, row in sweep.items():
        luck = (common[candidate.drafter.key] + rng.gauss(0, 1)) / 2**0.5 if candidate.drafter else 0
        factor = math.exp(error * luck)
        accepted = sum(row.acceptance)
        stretch = max((1 + accepted) * factor - 1, 0) / (accepted or 1)
        rates = tuple(min(rate * stretch, 1) for rate in row.acceptance)
        score = row.score and row.score * factor * math.exp(rng.gauss(0, error / 5))
        noisy[candidate] = replace(row, score=score, score_error=error, acceptance=rates)
    return noisy


def under_noise(sweeps: list[Sweep], error: float) -> None:
    """Each sampler picks its best noisy score, and loses what the table says of that pick."""
    rng = random.Random(0)
    noisy = [on_few_prompts(sweep, error, rng) for sweep in sweeps]
    for sampler in ("guided", "grid"):
        runs = [(sweep, launches(seen, sampler)) for sweep, seen in zip(sweeps, noisy, strict=True)]
        picks = [pick(seen, run) for seen, (_, run) in zip(noisy, runs, strict=True)]
        print(summary(f"{sampler}, {error:.0%} score error", runs, picks))


def write_picks(path: Path, names: list[tuple[str, str]], guided: list[Run]) -> None:
    lines = [
        {
            "target": target,
            "workload": workload,
            "launched": list(map(as_row, run)),
            "pick": as_row(pick(sweep, run)),
        }
        for (target, workload), (sweep, run) in zip(names, guided, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--picks", type=Path, help="write each sweep's launches and pick here, as JSON lines")
    parser.add_argument(
        "--seeds", type=int, default=3, choices=range(1, 101), metavar="N", help="for tpe and random"
    )
    parser.add_argument("--slots", type=int, default=1, help="also run this many launches at once")
    parser.add_argument("--score-error", type=float, default=0, help="also run with this error, such as 0.08")
    args = parser.parse_args()
    try:
        sweeps = read_sweeps(args.table)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {args.table}: {error}")

    guided = [(sweep, launches(sweep, "guided")) for sweep in sweeps.values()]
    print(f"{f'{len(sweeps)} sweeps':30} launches  of grid  mean regret  worst regret")
    print(summary("guided", guided))
    if args.slots > 1:
        in_parallel(guided, args.slots)
    if args.score_error > 0:
        under_noise(list(sweeps.values()), args.score_error)
    if args.picks:
        write_picks(args.picks, list(sweeps), guided)
    elif args.slots <= 1 and args.score_error <= 0:
        compare(guided, args.seeds)


if __name__ == "__main__":
    main()
