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

`ratio` is the faster peer's time over spectune's. `pick_regret` is the speed that spectune's pick loses
to the best config in a peer's table, and `noise` is the relative standard deviation between that peer's
repeats. If the faster peer's best is not the pick, the two meet again in --pairs pairs of fresh launches,
which count towards nobody's time. OUT/figures.json is rewritten as the run goes.
"""

import argparse
import shlex
import signal
import sys
import time
from pathlib import Path
from statistics import mean
from typing import Any

import harness
import peers
import yaml
from peers import PeerLaunch, name_of
from rematch import run_rematch

from spectune.core.candidate import BASELINE, Candidate
from spectune.engine.processes import adopt_orphans
from spectune.output.result import read_result
from spectune.search_spaces.drafter import Drafter

LOOKUP = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}
PEERS = {"sweep": peers.sweep_command, "optimizer": peers.optimizer_command}
Figures = dict[str, Any]


def run_spectune(options: argparse.Namespace, folder: Path) -> Figures:
    shared = {"lengths": options.lengths, "variants": []}
    drafters = [{"method": "ngram", "options": LOOKUP}, {"method": "draft_model", "draft": options.draft}]
    space = folder / "space.yaml"
    space.write_text(yaml.safe_dump({"drafters": [drafter | shared for drafter in drafters]}))
    settings = {
        "model": options.model,
        "vllm": shlex.quote(options.vllm),
        "space": space,
        "out": folder / "out",
    }
    traffic = {"concurrency": 1, "temperature": 0, "max-tokens": options.tokens}
    flags = [*harness.as_flags(settings | traffic), "--", *harness.as_flags(harness.SERVER_SETTINGS)]
    began = time.time()
    ended = peers.run_timed([sys.executable, "-m", "spectune", "optimize", *flags], folder)

    result = read_result(folder / "out")
    phases = {
        stage: {
            phase: sum(trial.seconds.get(phase, 0) for trial in trials)
            for phase in ("launch", "warm-up", "measure", "check", "stop")
        }
        for stage, trials in (("search", result.trials), ("confirmation", result.confirmation))
    }
    return {
        "seconds": ended - began,
        "phase_seconds": phases,
        "own_seconds": ended - began - sum(sum(stage.values()) for stage in phases.values()),
        "launched": [name_of(trial.speculative_config) for trial in result.trials + result.confirmation],
        "pick": name_of(result.speculative_config),
        "pick_length": (result.speculative_config or {}).get("num_speculative_tokens", 0),
        "speedup": result.speedup.model_dump(),
        "confirmed": result.confirmed,
    }


def make_grid(options: argparse.Namespace, own: Figures) -> dict[str, Candidate]:
    drafters = [Drafter("ngram", options=LOOKUP), Drafter("draft_model", options.draft)]
    drafters.sort(key=lambda drafter: not own["pick"].startswith(drafter.method))
    lengths = sorted(options.lengths, key=lambda length: abs(length - own["pick_length"]))
    grid = [BASELINE, *(Candidate(drafter, length) for length in lengths for drafter in drafters)]
    return {name_of(candidate.speculative_config): candidate for candidate in grid}


def summarise_peer(launches: list[PeerLaunch], names: list[str], began: float, pick: str) -> Figures:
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
        "pick_regret": 1 - speeds[pick] / speeds[best] if pick in speeds else None,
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
        figures["peers"][peer] = summarise_peer(launches, list(grid), began, figures["spectune"]["pick"])
        save(figures, options.out)

    peers.run_peer(command, options.vllm, folder, record)


def save(figures: Figures, out: Path) -> None:
    if timed := figures["peers"]:
        own_s = figures["spectune"]["seconds"]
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
    parser = harness.parser_for(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--draft", default=harness.SMALL_MODEL)
    parser.add_argument("--lengths", type=int, nargs="+", default=list(range(1, 8)), metavar="K")
    parser.add_argument("--tokens", type=int, default=48, help="output limit")
    parser.add_argument("--prompts", type=int, default=6, help="in each repeat of a peer")
    parser.add_argument(
        "--peers", type=peer_and_limit, nargs="+", default=dict.fromkeys(PEERS), metavar="PEER[=N]"
    )
    parser.add_argument(
        "--pairs", type=int, default=4, choices=[0, *range(2, 21)], metavar="N", help="of the rematch"
    )
    parser.add_argument("--optimizer", type=Path, default=harness.ROOT / ".venv-peer/bin/vllm-opt")
    parser.add_argument("--out", type=Path, default=time.strftime("spectune-runs/wall-time-%Y%m%d-%H%M%S"))
    options = parser.parse_args()
    limits, options.out = dict(options.peers), options.out.absolute()
    if "optimizer" in limits and not options.optimizer.is_file():
        parser.error(f"there is no {options.optimizer}. Install it as --help shows, or pass --peers sweep.")
    if options.out.exists():
        parser.error(f"{options.out} exists, and a resumed run would time nothing. Give a new --out.")
    options.model, options.draft = harness.local_folder(options.model), harness.local_folder(options.draft)

    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = options.out / "spectune"
    folder.mkdir(parents=True)
    print(f"spectune is running; its progress is in {folder / 'output.log'}", flush=True)
    figures: Figures = {"spectune": run_spectune(options, folder), "peers": {}}
    save(figures, options.out)
    print(f"spectune: {harness.as_json(figures['spectune'])}", flush=True)
    grid = make_grid(options, figures["spectune"])
    try:
        for peer, limit in limits.items():
            time_peer(options, peer, grid, limit, figures)
        pick, best = figures["spectune"]["pick"], figures["peers"][figures["faster_peer"]]["best"]
        if options.pairs and pick != best:
            figures["rematch"] = run_rematch(options, options.out / "rematch", grid[pick], grid[best])
            save(figures, options.out)
    except KeyboardInterrupt:
        print("Interrupted. The figures cover the configs that had finished.")
    print(harness.as_json(figures))


if __name__ == "__main__":
    main()
