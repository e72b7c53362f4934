"""Replay recorded sweeps through spectune's study, which sees only the rows that it launches.

    python benchmarks/search.py TABLE.csv [--picks OUT.jsonl]

TABLE.csv is shaped like data/amd-sweeps.csv. Without --picks, the other samplers are run too.
Regret is the speed lost against the sweep's best row.
"""

import argparse
import csv
import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import mean

from spectune.search.observation import Observation
from spectune.search.study import Search
from spectune.search_spaces.candidate import BASELINE, Candidate, Drafter

Sweep = dict[Candidate, Observation]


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
    search = Search(None, "replay", drafters_of(sweep), sampler=sampler, seed=seed)
    rounds = []
    while launched := [candidate for _ in range(slots) if (candidate := search.ask())]:
        rounds.append(launched)
        for candidate in launched:
            search.tell(sweep[candidate])
    return rounds


def launches(sweep: Sweep, sampler: str, seed: int = 0, slots: int = 1) -> list[Candidate]:
    return [candidate for launched in replay(sweep, sampler, seed, slots) for candidate in launched]


def pick(sweep: Sweep, launched: list[Candidate]) -> Candidate:
    return max(launched, key=lambda candidate: sweep[candidate].score or 0)


def regret(sweep: Sweep, launched: list[Candidate]) -> float:
    speeds = {candidate: observation.score or 0 for candidate, observation in sweep.items()}
    return 1 - speeds[pick(sweep, launched)] / max(speeds.values())


def summary(name: str, runs: list[tuple[Sweep, list[Candidate]]]) -> str:
    counts = [len(launched) - 1 for _, launched in runs]
    share = sum(counts) / max(sum(len(sweep) - 1 for sweep, _ in runs), 1)
    regrets = [regret(*run) for run in runs]
    return f"{name:28}{mean(counts):9.2f}{share:9.1%}{mean(regrets):13.2%}{max(regrets):14.2%}"


def as_row(candidate: Candidate) -> list[str | int]:
    drafter = candidate.drafter
    return [drafter.method, drafter.draft or "", candidate.length] if drafter else ["none", "", 0]


def compare(guided: list[tuple[Sweep, list[Candidate]]], seeds: int) -> None:
    for sampler in ("tpe", "random"):
        runs = [(sweep, launches(sweep, sampler, seed)) for seed in range(seeds) for sweep, _ in guided]
        print(summary(sampler, runs))
        cut = [(sweep, run[: len(own)]) for (sweep, run), (_, own) in zip(runs, guided * seeds, strict=True)]
        print(summary(f"{sampler}, cut to guided's count", cut))
    print(summary("grid", [(sweep, launches(sweep, "grid")) for sweep, _ in guided]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--picks", type=Path, help="write each sweep's launches and pick here, as JSON lines")
    parser.add_argument(
        "--seeds", type=int, default=3, choices=range(1, 101), metavar="N", help="for tpe and random"
    )
    args = parser.parse_args()
    try:
        sweeps = read_sweeps(args.table)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {args.table}: {error}")

    guided = [(sweep, launches(sweep, "guided")) for sweep in sweeps.values()]
    print(f"{f'{len(sweeps)} sweeps':28} launches  of grid  mean regret  worst regret")
    print(summary("guided", guided))
    if not args.picks:
        compare(guided, args.seeds)
        return
    lines = [
        {
            "target": target,
            "workload": workload,
            "launched": list(map(as_row, run)),
            "pick": as_row(pick(sweep, run)),
        }
        for (target, workload), (sweep, run) in zip(sweeps, guided, strict=True)
    ]
    args.picks.parent.mkdir(parents=True, exist_ok=True)
    args.picks.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
