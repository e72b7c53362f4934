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

Peers reach vLLM through a script that logs the time of each call. A config lasts from its launch to the
next. The time with one repeat is derived from the same run, by taking away what passed between a
config's first result and its last. `PEER=N` runs only N configs: the baseline, then the lengths nearest
to spectune's pick, the drafters taking turns. Its totals are then extrapolated, each config left out
counting as the mean of its method's.

`ratio` is the faster peer's time over spectune's. `pick_regret` is the speed that spectune's pick loses
to the best config in a peer's table, and `noise` is the relative standard deviation between that peer's
repeats. OUT/figures.json is rewritten as the run goes.
"""

import argparse
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

import harness
import yaml

from spectune.output.result import read_result
from spectune.search_spaces.candidate import BASELINE, Candidate, Drafter
from spectune.trial.processes import adopt_orphans, end_descendants

LOOKUP = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}
Figures = dict[str, Any]


@dataclass(frozen=True)
class Config:
    """One launch by a peer."""

    seconds: float
    one_repeat_seconds: float
    #: Output tokens a second in each repeat.
    speeds: list[float]


def name_of(speculative: dict[str, Any] | None) -> str:
    return f"{speculative['method']} K={speculative['num_speculative_tokens']}" if speculative else "baseline"


def run_timed(command: Sequence[str], folder: Path, on_tick: Callable[[], None]) -> tuple[float, float]:
    """Return when the command began and ended. `vllm` on its PATH is the folder's, if there is one."""
    env = os.environ | harness.SERVER_ENV | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    log, began = folder / "output.log", time.time()
    with log.open("w") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output)
    try:
        while process.returncode is None:
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                on_tick()
        ended = time.time()
    finally:
        end_descendants(grace_s=20)
    if process.returncode:
        sys.exit(f"{folder.name} exited with status {process.returncode}. See {log}.")
    return began, ended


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
    began, ended = run_timed([sys.executable, "-m", "spectune", "optimize", *flags], folder, lambda: None)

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


def sweep_command(options: argparse.Namespace, folder: Path, grid: list[Candidate], port: int) -> list[str]:
    params = folder / "configs.json"
    params.write_text(
        json.dumps(
            {
                name_of(each.speculative_config): {"speculative_config": each.speculative_config}
                if each.drafter
                else {}
                for each in grid
            }
        )
    )
    vllm, server = str(folder / "vllm"), {**harness.SERVER_SETTINGS, "host": "127.0.0.1", "port": port}
    bench = harness.bench_settings(harness.starter_pool(options.prompts, options.tokens), folder, streams=1)
    settings = {
        "serve-cmd": shlex.join([vllm, "serve", options.model, *harness.as_flags(server)]),
        "bench-cmd": shlex.join(harness.chat_bench_command(vllm, options.model, port, bench)),
        "serve-params": params,
        "output-dir": folder / "out",
    }
    return [options.vllm, "bench", "sweep", "serve", *harness.as_flags(settings)]


def optimizer_command(
    options: argparse.Namespace, folder: Path, grid: list[Candidate], port: int
) -> list[str]:
    bench = harness.bench_settings(harness.starter_pool(options.prompts, options.tokens), folder, streams=1)
    experiment = {
        "experiment": {"name": "wall-time", "output_dir": str(folder / "out")},
        "server": {"model": options.model, **harness.SERVER_SETTINGS, "host": "127.0.0.1", "port": port},
        "tune": {"speculative-config": {"values": [json.dumps(c.speculative_config) for c in grid[1:]]}},
        "benchmark": {"engine": "vllm", "runs": [{"name": "starter", "args": bench}]},
        "optimization": {"maximize": "output_tokens_per_second", "sampler": "grid"},
        "analysis": {"drift_threshold": 1000},
        "timeouts": {"benchmark": "30m"},
    }
    (folder / "experiment.yaml").write_text(yaml.safe_dump(experiment))
    return [str(options.optimizer), "--config", str(folder / "experiment.yaml")]


PEERS = {"sweep": sweep_command, "optimizer": optimizer_command}


def write_logging_vllm(vllm: str, folder: Path) -> Path:
    calls, script = folder / "calls.tsv", folder / "vllm"
    calls.touch()
    log_call = f"""{{ printf '%s\\t' "$(date +%s.%N)" "$@"; echo; }} >> {shlex.quote(str(calls))}"""
    script.write_text(f'#!/bin/sh\n{log_call}\nexec {shlex.quote(vllm)} "$@"\n')
    script.chmod(0o755)
    return calls


def read_configs(calls: Path, ended: float | None) -> dict[str, Config]:
    """The configs that a peer has finished and got a speed for. `ended` is None while it runs."""
    launches: list[tuple[float, str, list[Path]]] = []
    for line in calls.read_text().split("\n")[:-1]:
        when, *words = line.split("\t")
        after = dict(pairwise(words))
        if words[0] == "serve":
            launches.append((float(when), name_of(json.loads(after.get("--speculative-config", "null"))), []))
        else:
            launches[-1][2].append(Path(after["--result-dir"], after["--result-filename"]))
    ends = [began for began, _, _ in launches[1:]] + ([ended] if ended else [])
    configs = {}
    for (began, name, paths), end in zip(launches, ends, strict=False):
        if results := [path for path in paths if path.exists()]:
            later_repeats_s = results[-1].stat().st_mtime - results[0].stat().st_mtime
            speeds = [json.loads(path.read_text())["output_throughput"] for path in results]
            configs[name] = Config(end - began, end - began - later_repeats_s, speeds)
    return configs


def summarise_peer(configs: dict[str, Config], names: list[str], start_up_s: float, pick: str) -> Figures:
    def stand_ins(name: str) -> list[Config]:
        if name in configs:
            return [configs[name]]
        same_method = [config for other, config in configs.items() if other.split()[0] == name.split()[0]]
        return same_method or list(configs.values())

    speeds = {name: mean(config.speeds) for name, config in configs.items()}
    best = max(speeds, key=speeds.__getitem__)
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
        "noise": harness.noise(config.speeds for config in configs.values()),
        "configs": {name: vars(config) for name, config in configs.items()},
    }


def run_peer(options: argparse.Namespace, peer: str, limit: int | None, figures: Figures) -> None:
    folder, own = options.out / peer, figures["spectune"]
    folder.mkdir()
    drafters = [Drafter("ngram", options=LOOKUP), Drafter("draft_model", options.draft)]
    drafters.sort(key=lambda drafter: not own["pick"].startswith(drafter.method))
    lengths = sorted(options.lengths, key=lambda length: abs(length - own["pick_length"]))
    grid = [BASELINE, *(Candidate(drafter, length) for length in lengths for drafter in drafters)]
    names = [name_of(candidate.speculative_config) for candidate in grid]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    calls = write_logging_vllm(options.vllm, folder)
    command, began = PEERS[peer](options, folder, grid[:limit], port), time.time()

    def record(ended: float | None = None) -> None:
        configs, known = read_configs(calls, ended), figures["peers"].get(peer, {}).get("configs", {})
        for name in [name for name in configs if name not in known]:
            speeds = ", ".join(f"{speed:.1f}" for speed in configs[name].speeds)
            print(f"{peer}: {name} took {configs[name].seconds:.0f} s; tokens/s {speeds}", flush=True)
            start_up_s = float(calls.read_text().partition("\t")[0]) - began
            figures["peers"][peer] = summarise_peer(configs, names, start_up_s, own["pick"])
            save(figures, options.out)

    record(run_timed(command, folder, record)[1])
    if peer not in figures["peers"]:
        sys.exit(f"{peer} measured nothing. See {folder / 'output.log'}.")


def save(figures: Figures, out: Path) -> None:
    if peers := figures["peers"]:
        own_s = figures["spectune"]["seconds"]
        faster = min(peers, key=lambda peer: peers[peer]["seconds"])
        figures["faster_peer"], figures["extrapolated"] = faster, peers[faster]["extrapolated"]
        figures["ratio_one_repeat"] = peers[faster]["one_repeat_seconds"] / own_s
        figures["ratio"] = peers[faster]["seconds"] / own_s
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
    parser.add_argument("--optimizer", type=Path, default=harness.ROOT / ".venv-peer/bin/vllm-opt")
    parser.add_argument("--out", type=Path, default=time.strftime("spectune-runs/wall-time-%Y%m%d-%H%M%S"))
    options = parser.parse_args()
    peers, options.out = dict(options.peers), options.out.absolute()
    if "optimizer" in peers and not options.optimizer.is_file():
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
    try:
        for peer, limit in peers.items():
            run_peer(options, peer, limit, figures)
    except KeyboardInterrupt:
        print("Interrupted. The figures cover the configs that had finished.")
    print(harness.as_json(figures))


if __name__ == "__main__":
    main()
