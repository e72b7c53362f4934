"""Wall time to an answer on real vLLM: `spectune optimize` against two other tuners.

    python -m venv .venv-peer && .venv-peer/bin/pip install vllm-optimizer==0.1.0a21
    python benchmarks/wall_time.py --peers sweep optimizer=3

The tuners run one after another, with the same model files, server settings and space: the baseline,
ngram and a draft model at each length. Traffic is one greedy stream of `starter` prompts that stop
naturally, up to --tokens. spectune runs with its defaults, so its time includes the output check and
confirmation, and it decides how many prompts to send. A peer sends the first --prompts in each repeat.

- `sweep` is `vllm bench sweep serve`: three repeats (its default) on the chat endpoint, with no warm-up
  and no test request.
- `optimizer` is vllm-optimizer: a grid with four repeats (its default), and its relaunch of drifting
  finalists off, which saves it time. Its optional adaptive repeats are off because 0.1.0a21 crashes when
  it saves them; they never go below two repeats, so its time with one is a bound on what they could save.
  It can only use the completions endpoint, so its client applies the chat template, and it does not clear
  the prefix cache between repeats.

A peer's time with one repeat is derived from timestamps of the same run. `PEER=N` runs only N configs: the
baseline, then the lengths nearest to spectune's pick, the drafters taking turns. Its totals are then
extrapolated, each config left out counting as the mean of its method's.

spectune runs --runs times, once before the peers and the rest after, each time without the caches that
an earlier study made. `ratio` is the faster peer's time over the median of those. For each config, `error` is
the standard error of its speed-up in the search, and `beaten` says that its 95% interval against the pick
ends below 1. `regret` is the speed that the pick loses in --reference, a file from reference.py.
OUT/figures.json is rewritten as the run goes.
"""

import argparse
import json
import shlex
import signal
import sys
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import harness
import peers
import wall_space
import yaml
from peers import PeerLaunch
from wall_space import LOOKUP, name_of

from spectune.core.candidate import Candidate
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.decide.sweeps import lengths_of
from spectune.engine.processes import adopt_orphans
from spectune.output.result import read_result
from spectune.stats.acceptance import pool
from spectune.stats.estimate import Estimate
from spectune.stats.speed import gain
from tests.real_vllm import stored_launches

PEERS = {"sweep": peers.sweep_command, "optimizer": peers.optimizer_command}
PHASES = ("launch", "warm-up", "measure", "burst", "check", "stop")
Figures = dict[str, Any]


def run_spectune(options: argparse.Namespace, folder: Path) -> Figures:
    shared = {"lengths": options.lengths, "variants": []}
    drafters = [{"method": "ngram", "options": LOOKUP}, {"method": "draft_model", "draft": options.draft}]
    space, cache = folder / "space.yaml", folder / "cache"
    cache.mkdir(parents=True)
    # vLLM's own record of model classes, which the peers find warm too.
    (cache / "modelinfos").symlink_to(Path("~/.cache/vllm/modelinfos").expanduser())
    space.write_text(yaml.safe_dump({"drafters": [drafter | shared for drafter in drafters]}))
    settings = {
        "model": options.model,
        "vllm": shlex.quote(options.vllm),
        "space": space,
        "out": folder / "out",
    }
    traffic = {"concurrency": 1, "temperature": 0, "max-tokens": options.tokens}
    flags = [*harness.as_flags(settings | traffic), "--", *harness.as_flags(harness.SERVER_SETTINGS)]
    command = ["env", f"VLLM_CACHE_ROOT={cache}", sys.executable, "-m", "spectune", "optimize", *flags]
    began = time.time()
    seconds = peers.run_timed(command, folder) - began

    result, launches = read_result(folder / "out"), stored_launches(folder / "out")
    phases = {phase: sum(each.measurement.seconds.get(phase, 0) for each in launches) for phase in PHASES}
    pick = name_of(result.speculative_config)
    return {
        "seconds": seconds,
        "phase_seconds": phases | {"own": seconds - sum(phases.values())},
        "launches": result.launches,
        "pick": pick,
        "pick_length": (result.speculative_config or {}).get("num_speculative_tokens", 0),
        "outcome": result.outcome,
        "speedup": [result.speedup.value, result.speedup.low, result.speedup.high],
        "pairs": result.pairs,
        "regret": 1 - options.reference[pick]["speed"] if pick in (options.reference or ()) else None,
        "configs": searched_configs(launches, pick),
    }


def searched_configs(launches: list[Launch], pick: str) -> Figures:
    servers = (each for each in launches if not each.is_fresh and not each.measurement.failure)
    trials = (trial for each in servers for trial in (lengths_of(each) if each.is_sweep else [each]))
    measured = {name_of(trial.candidate.speculative_config): trial.measurement for trial in trials}

    def over(own: str, other: str) -> Estimate:
        one, two = measured[own], measured[other]
        return gain(one.runs, two.runs, Goal(), pool([one]), pool([two]))

    return {
        name: {
            "speedup": over(name, "baseline").value,
            "error": over(name, "baseline").error,
            "beaten": name != pick and over(name, pick).interval(0.95).high < 1,
        }
        for name in measured
        if name != "baseline"
    }


def make_grid(options: argparse.Namespace, own: Figures) -> dict[str, Candidate]:
    baseline, *others = wall_space.candidates(options)
    others.sort(key=lambda c: (abs(c.length - own["pick_length"]), c.drafter.method not in own["pick"]))
    return {name_of(candidate.speculative_config): candidate for candidate in (baseline, *others)}


def summarise_peer(launches: list[PeerLaunch], names: list[str], began: float) -> Figures:
    configs = {launch.name: launch for launch in launches}

    def stand_ins(name: str) -> list[PeerLaunch]:
        if name in configs:
            return [configs[name]]
        return [launch for launch in launches if launch.name.split()[0] == name.split()[0]] or launches

    speeds = {name: mean(config.speeds) for name, config in configs.items()}
    best, start_up_s = max(speeds, key=speeds.__getitem__), launches[0].began - began
    totals = {
        field: start_up_s + sum(mean(getattr(each, field) for each in stand_ins(name)) for name in names)
        for field in ("seconds", "one_repeat_seconds")
    }
    return {
        **totals,
        "extrapolated": len(configs) < len(names),
        "configs_measured": f"{len(configs)} of {len(names)}",
        "best": best,
        "noise": harness.noise(launch.speeds for launch in launches),
        "configs": {name: {"seconds": each.seconds, "speeds": each.speeds} for name, each in configs.items()},
    }


def time_peer(
    options: argparse.Namespace, peer: str, grid: dict[str, Candidate], limit: int | None, figures: Figures
) -> None:
    folder = options.out / peer
    folder.mkdir()
    command, began = PEERS[peer](options, folder, list(grid.values())[:limit]), time.time()

    def record(launches: list[PeerLaunch]) -> None:
        figures["peers"][peer] = summarise_peer(launches, list(grid), began)
        save(figures, options.out)

    peers.run_peer(command, options.vllm, folder, record)


def save(figures: Figures, out: Path) -> None:
    if timed := figures["peers"]:
        own_s = median(run["seconds"] for run in figures["spectune"])
        faster = min(timed, key=lambda peer: timed[peer]["seconds"])
        figures["faster_peer"], figures["extrapolated"] = faster, timed[faster]["extrapolated"]
        figures["ratio_one_repeat"] = timed[faster]["one_repeat_seconds"] / own_s
        figures["ratio"] = timed[faster]["seconds"] / own_s
    (out / "figures.json").write_text(harness.as_json(figures) + "\n")


def peer_and_limit(text: str) -> tuple[str, int | None]:
    peer, _, limit = text.partition("=")
    if peer not in PEERS or (limit and int(limit) < 2):
        raise argparse.ArgumentTypeError("give sweep or optimizer, or such as sweep=5 for 2 or more configs")
    return peer, int(limit) if limit else None


def main() -> None:
    parser = wall_space.parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=3, choices=range(1, 21), metavar="N", help="of spectune")
    parser.add_argument("--prompts", type=int, default=6, help="in each repeat of a peer")
    parser.add_argument(
        "--peers", type=peer_and_limit, nargs="*", default=dict.fromkeys(PEERS), metavar="PEER[=N]"
    )
    parser.add_argument("--reference", type=lambda path: json.loads(Path(path).read_bytes()), metavar="FILE")
    parser.add_argument("--optimizer", type=Path, default=harness.ROOT / ".venv-peer/bin/vllm-opt")
    parser.add_argument("--out", type=Path, default=time.strftime("spectune-runs/wall-time-%Y%m%d-%H%M%S"))
    options = wall_space.read_options(parser)
    limits, options.out = dict(options.peers), options.out.absolute()
    if "optimizer" in limits and not options.optimizer.is_file():
        parser.error(f"there is no {options.optimizer}. Install it as --help shows, or pass --peers sweep.")
    if options.out.exists():
        parser.error(f"{options.out} exists, and a resumed run would time nothing. Give a new --out.")

    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    figures: Figures = {"spectune": [], "peers": {}}
    try:
        for number in range(options.runs):
            folder = options.out / f"spectune-{number + 1}"
            print(f"spectune is running; its progress is in {folder / 'output.log'}", flush=True)
            figures["spectune"].append(own := run_spectune(options, folder))
            save(figures, options.out)
            print(f"spectune: {harness.as_json(own)}", flush=True)
            for peer, limit in limits.items() if number == 0 else ():
                time_peer(options, peer, make_grid(options, own), limit, figures)
    except KeyboardInterrupt:
        print("Interrupted. The figures cover the configs that had finished.")
    print(harness.as_json(figures))


if __name__ == "__main__":
    main()
