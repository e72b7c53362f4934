"""The cost and accuracy of spectune's load client, on the stand-in server, whose tokens are simulated.

    python benchmarks/client.py

- Flat out: the stand-in streams one token a chunk as fast as it can, to 64 streams. `ratio` is spectune's
  tokens per CPU-second over those of `vllm bench serve`, on the same prompts. Neither's start-up counts.
  The peer's CPU time runs from the line that announces its main run to the heading of its results, and
  spectune's covers its whole load. Tokens are the server's own count for both, since spectune also
  streams a warm-up, and further requests until the measured ones have finished.
- Paced: 512 streams get a token each step, so the true rate is streams / step. The two clients' costs are
  compared here too, since chunks now arrive one by one, as a real server's do.
- Saturated: the flat-out load again, while a thread of the client's process competes for the interpreter.
- Memory: Python's peak allocation in a short run and in a long one, by tracemalloc. The growth for each
  further request is set beside what one stored sample takes.
"""

import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import psutil

from spectune.core.measurement import LoadRun
from spectune.stats.speed import throughput
from tests.stand_in.client import API_KEY, Server, launched
from tests.stand_in.scenario import COMMAND, Scenario

POOL = harness.starter_pool(200, max_tokens=1024)
FLAT_OUT_STREAMS, PACED_STREAMS = 64, 512


@contextlib.contextmanager
def stand_in(folder: Path, **fields: Any) -> Iterator[Server]:
    scenario = Scenario(capacity=2 * PACED_STREAMS, **fields).write(folder / "scenario.json")
    with launched(COMMAND, folder, {"model": "m"}, {"STAND_IN_SCENARIO": str(scenario)}) as server:
        if not server.wait_until_ready():
            sys.exit(f"The stand-in did not start:\n{server.log.read_text()}")
        yield server


def peer_cpu_seconds(vllm: str, folder: Path, port: int, streams: int, requests: int) -> float:
    settings = harness.bench_settings(POOL, folder, streams) | {
        "num-prompts": requests,
        "served-model-name": "served",
        "save-result": True,
        "result-filename": folder / "peer.json",
    }
    command = harness.chat_bench_command(vllm, harness.local_folder(harness.SMALL_MODEL), port, settings)
    env = os.environ | harness.SERVER_ENV | {"OPENAI_API_KEY": API_KEY, "PYTHONUNBUFFERED": "1"}
    readings, lines = [], []
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as peer:
        for line in peer.stdout:
            lines.append(line)
            if "Starting main benchmark run" in line or "Serving Benchmark Result" in line:
                readings.append(sum(peer.cpu_times()[:2]))
    if peer.returncode or json.loads((folder / "peer.json").read_text())["failed"]:
        sys.exit(f"`vllm bench serve` failed:\n{''.join(lines[-40:])}")
    return readings[1] - readings[0]


def tokens_sent(server: Server) -> float:
    return server.counters()["generation_tokens_total"]


def compare(vllm: str, folder: Path, server: Server, streams: int, requests: int) -> dict[str, Any]:
    """The server must be fresh."""
    began = time.process_time()
    run = harness.drive(server.port, API_KEY, POOL, streams, requests)
    own_cpu_s, own_tokens = time.process_time() - began, tokens_sent(server)
    peer_cpu_s = peer_cpu_seconds(vllm, folder, server.port, streams, requests)
    own, peer = own_tokens / own_cpu_s, (tokens_sent(server) - own_tokens) / peer_cpu_s
    return {
        "spectune_tokens_per_cpu_s": own,
        "peer_tokens_per_cpu_s": peer,
        "ratio": own / peer,
        "measured_tokens_per_s": throughput(run),
        "client_saturated": run.client_saturated,
    }


def drive_starved(port: int) -> LoadRun:
    done = threading.Event()

    def compete() -> None:
        while not done.is_set():
            pass

    threading.Thread(target=compete).start()
    try:
        return harness.drive(port, API_KEY, POOL, FLAT_OUT_STREAMS, FLAT_OUT_STREAMS)
    finally:
        done.set()


def traced(port: int, requests: int) -> tuple[int, int, int]:
    """The samples of a run, its peak bytes, and the bytes that dropping its samples frees."""
    tracemalloc.start()
    run = harness.drive(port, API_KEY, POOL, 8, requests)
    gc.collect()
    count, (held, peak) = len(run.samples), tracemalloc.get_traced_memory()
    del run
    stored = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return count, peak, stored


def memory(port: int, requests: int) -> dict[str, Any]:
    (few, low_peak, _), (many, high_peak, stored) = traced(port, requests), traced(port, 8 * requests)
    return {
        "requests": [few, many],
        "peak_bytes": [low_peak, high_peak],
        "growth_bytes_per_request": (high_peak - low_peak) / (many - few),
        "stored_bytes_per_sample": stored / many,
    }


def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--requests", type=int, default=1000, help="of the flat-out run")
    parser.add_argument("--step-ms", type=float, default=50, help="of the paced run")
    options = parser.parse_args()
    figures: dict[str, Any] = {}

    def record(name: str, part: dict[str, Any]) -> None:
        figures[name] = part
        print(f"{name}: {harness.as_json(part)}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with stand_in(folder, mode="flat_out", reply_tokens=256) as server:
            record("flat_out", compare(options.vllm, folder, server, FLAT_OUT_STREAMS, options.requests))
            run = drive_starved(server.port)
            starved = {"measured_tokens_per_s": throughput(run), "client_saturated": run.client_saturated}
            record("saturated", starved)
        with stand_in(folder, mode="paced", step_ms=options.step_ms, reply_tokens=192) as server:
            paced = compare(options.vllm, folder, server, PACED_STREAMS, PACED_STREAMS)
            true = 1000 * PACED_STREAMS / options.step_ms
            record(
                "paced",
                paced | {"true_tokens_per_s": true, "error": paced["measured_tokens_per_s"] / true - 1},
            )
        with stand_in(folder, mode="flat_out", reply_tokens=16) as server:
            record("memory", memory(server.port, options.requests // 2))
    print(harness.as_json({**figures, "ratio": figures["flat_out"]["ratio"]}))


if __name__ == "__main__":
    main()
