"""Running other tuners on real vLLM, and reading what they launched and measured.

A peer reaches vLLM through a script that logs the time of each call. A config lasts from its launch to the
next. Its time with one repeat leaves out what passed between its first result and its last.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import harness
import yaml
from wall_space import name_of

from spectune.core.candidate import Candidate
from spectune.engine.processes import end_descendants
from spectune.engine.server import free_port


@dataclass(frozen=True)
class PeerLaunch:
    name: str
    began: float
    seconds: float
    one_repeat_seconds: float
    #: What `vllm bench serve` saved of each repeat.
    repeats: list[dict[str, Any]]

    @property
    def speeds(self) -> list[float]:
        return [repeat["output_throughput"] for repeat in self.repeats]


def run_timed(command: Sequence[str], folder: Path, on_tick: Callable[[], object] = lambda: None) -> float:
    """Return when the command ended. `vllm` on its PATH is the folder's, if there is one."""
    env = os.environ | harness.SERVER_ENV | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    log = folder / "output.log"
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
    return ended


def _bench_settings(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    return harness.bench_settings(harness.starter_pool(options.prompts, options.tokens), folder, streams=1)


def sweep_command(options: argparse.Namespace, folder: Path, grid: Sequence[Candidate]) -> list[str]:
    params, vllm, port = folder / "configs.json", str(folder / "vllm"), free_port()
    configs = {
        f"{number} {name_of(config)}": {"speculative_config": config} if config else {}
        for number, config in enumerate(candidate.speculative_config for candidate in grid)
    }
    params.write_text(json.dumps(configs))
    server = {**harness.SERVER_SETTINGS, "host": "127.0.0.1", "port": port}
    bench = _bench_settings(options, folder)
    settings = {
        "serve-cmd": shlex.join([vllm, "serve", options.model, *harness.as_flags(server)]),
        "bench-cmd": shlex.join(harness.chat_bench_command(vllm, options.model, port, bench)),
        "serve-params": params,
        "output-dir": folder / "out",
    }
    return [options.vllm, "bench", "sweep", "serve", *harness.as_flags(settings)]


def optimizer_command(options: argparse.Namespace, folder: Path, grid: Sequence[Candidate]) -> list[str]:
    """The grid starts with the baseline, which this peer launches unasked."""
    server = {"model": options.model, **harness.SERVER_SETTINGS, "host": "127.0.0.1", "port": free_port()}
    experiment = {
        "experiment": {"name": "wall-time", "output_dir": str(folder / "out")},
        "server": server,
        "tune": {"speculative-config": {"values": [json.dumps(c.speculative_config) for c in grid[1:]]}},
        "benchmark": {
            "engine": "vllm",
            "runs": [{"name": "starter", "args": _bench_settings(options, folder)}],
        },
        "optimization": {"maximize": "output_tokens_per_second", "sampler": "grid"},
        "analysis": {"drift_threshold": 1000},
        "timeouts": {"benchmark": "30m"},
    }
    (folder / "experiment.yaml").write_text(yaml.safe_dump(experiment))
    return [str(options.optimizer), "--config", str(folder / "experiment.yaml")]


def run_peer(
    command: Sequence[str], vllm: str, folder: Path, on_launch: Callable[[list[PeerLaunch]], None]
) -> list[PeerLaunch]:
    """`on_launch` gets all the finished launches whenever there is another."""
    calls, launches = _write_logging_vllm(vllm, folder), []

    def look(ended: float | None = None) -> None:
        for launch in _read_launches(calls, ended)[len(launches) :]:
            speeds = ", ".join(f"{speed:.1f}" for speed in launch.speeds)
            print(f"{folder.name}: {launch.name} took {launch.seconds:.0f} s; tokens/s {speeds}", flush=True)
            launches.append(launch)
            on_launch(launches)

    look(run_timed(command, folder, look))
    if not launches:
        sys.exit(f"{folder.name} measured nothing. See {folder / 'output.log'}.")
    return launches


def _write_logging_vllm(vllm: str, folder: Path) -> Path:
    calls, script = folder / "calls.tsv", folder / "vllm"
    calls.touch()
    log_call = f"""{{ printf '%s\\t' "$(date +%s.%N)" "$@"; echo; }} >> {shlex.quote(str(calls))}"""
    script.write_text(f'#!/bin/sh\n{log_call}\nexec {shlex.quote(vllm)} "$@"\n')
    script.chmod(0o755)
    return calls


def _read_launches(calls: Path, ended: float | None) -> list[PeerLaunch]:
    """Those that have finished with a speed. `ended` is None while the peer runs."""
    started: list[tuple[float, str, list[Path]]] = []
    for line in calls.read_text().split("\n")[:-1]:
        when, *words = line.split("\t")
        after = dict(pairwise(words))
        if words[0] == "serve":
            started.append((float(when), name_of(json.loads(after.get("--speculative-config", "null"))), []))
        else:
            started[-1][2].append(Path(after["--result-dir"], after["--result-filename"]))
    ends = [began for began, _, _ in started[1:]] + ([ended] if ended else [])
    launches = []
    for (began, name, paths), end in zip(started, ends, strict=False):
        if results := [path for path in paths if path.exists()]:
            later_repeats_s = results[-1].stat().st_mtime - results[0].stat().st_mtime
            repeats = [json.loads(path.read_text()) for path in results]
            launches.append(PeerLaunch(name, began, end - began, end - began - later_repeats_s, repeats))
    return launches
