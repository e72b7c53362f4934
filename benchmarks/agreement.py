"""Whether spectune's client and `vllm bench serve` measure the same throughput on one real server.

    python benchmarks/agreement.py

Both send the same `starter` prompts to the chat endpoint, greedy and stopping naturally. The server's
prefix cache is off, and one unmeasured pass warms it. At each load the clients take turns, and the one
that goes first alternates. Whole-run throughput is the output tokens over the time from the first request
to the last byte, ramp-up and drain included. `ratio` is spectune's over the peer's, as a geometric mean
over the loads, and `noise` is the relative standard deviation between one client's repeats.

`steady_state` is the figure that spectune reports in a study. It keeps every stream busy while the
measured requests run, so with several streams it is expected to differ from a whole run's.
"""

import asyncio
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import harness

from spectune.stats.speed import throughput
from spectune.trial.client import Client, Timing, open_session
from spectune.trial.prompts import Feed, Pool, fresh_salt
from tests.stand_in.client import API_KEY, launched


async def send_once(port: int, pool: Pool, streams: int) -> tuple[int, float]:
    """Output tokens and seconds."""
    feed, slots = Feed(pool, fresh_salt()), asyncio.Semaphore(streams)
    async with open_session(f"http://127.0.0.1:{port}", API_KEY) as session:
        client = Client(session, "served")

        async def send() -> int:
            async with slots:
                reply = await client.stream(feed.take(), Timing(time.perf_counter()), read=True)
            return reply.output_tokens

        began = time.perf_counter()
        tokens = await asyncio.gather(*(send() for _ in pool))
        return sum(tokens), time.perf_counter() - began


def own_run(port: int, pool: Pool, streams: int) -> tuple[int, float]:
    return asyncio.run(send_once(port, pool, streams))


def peer_run(vllm: str, model: str, folder: Path, port: int, pool: Pool, streams: int) -> tuple[int, float]:
    path = folder / "peer.json"
    saving = {"served-model-name": "served", "save-result": True, "result-filename": path}
    command = harness.chat_bench_command(
        vllm, model, port, harness.bench_settings(pool, folder, streams) | saving
    )
    env = os.environ | harness.SERVER_ENV | {"OPENAI_API_KEY": API_KEY}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode or (result := json.loads(path.read_text()))["failed"]:
        sys.exit(f"`vllm bench serve` failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return result["total_output_tokens"], result["duration"]


def compare(clients: dict[str, Any], port: int, pool: Pool, streams: int, repeats: int) -> dict[str, Any]:
    speeds: dict[str, list[float]] = {name: [] for name in clients}
    for repeat in range(repeats):
        for name in reversed(clients) if repeat % 2 else clients:
            tokens, seconds = clients[name](port, pool, streams)
            speeds[name].append(tokens / seconds)
            print(
                f"{streams} at once, {name}: {tokens} tokens at {tokens / seconds:.2f} a second", flush=True
            )
    return {
        **speeds,
        "steady_state": throughput(harness.drive(port, API_KEY, pool, streams, len(pool))),
        "noise": harness.noise(speeds.values()),
        "ratio": mean(speeds["spectune"]) / mean(speeds["peer"]),
    }


def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--model", default=harness.SMALL_MODEL)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=24, help="output limit")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    model, pool = harness.local_folder(options.model), harness.starter_pool(options.prompts, options.tokens)
    config = {"model": model, **harness.SERVER_SETTINGS, "no-enable-prefix-caching": True}
    with (
        tempfile.TemporaryDirectory() as scratch,
        launched(shlex.quote(options.vllm), Path(scratch), config, harness.SERVER_ENV) as server,
    ):
        if not server.wait_until_ready():
            sys.exit(f"vLLM did not start:\n{server.log.read_text()[-4000:]}")
        own_run(server.port, pool, max(options.streams))
        clients = {"spectune": own_run, "peer": partial(peer_run, options.vllm, model, Path(scratch))}
        loads = {n: compare(clients, server.port, pool, n, options.repeats) for n in options.streams}
    print(
        harness.as_json({"streams": loads, "ratio": geometric_mean(each["ratio"] for each in loads.values())})
    )


if __name__ == "__main__":
    main()
