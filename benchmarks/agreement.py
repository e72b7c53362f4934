"""Whether spectune's speed agrees with that of `vllm bench serve`, on one real server that speculates.

    python benchmarks/agreement.py

Both send the same `starter` prompts to the chat endpoint, greedy and stopping naturally, with n-gram
drafting and no prefix cache. There are short prompts, and long ones whose prefill takes about half of a
reply's time at one stream (`prefill_share`). In each cell the clients take turns, and the first alternates.

spectune's figure comes from a few timed requests and a burst, as in a study, and is that of a server that is
kept full. So the peer's is streams x tokens / summed latency, from its detailed output, with other requests
sent before and after those that count. Its usual figure, ramp-up and drain included, is `peer_whole_run`.

Each repeat shuffles the prompts, so spectune times other ones. `noise` is the relative standard deviation
between one client's repeats. A cell misses if its ratio is further from 1 than that explains, at 95% over all
the cells.
"""

import json
import math
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import harness

from spectune.core.goal import Goal
from spectune.stats import acceptance
from spectune.stats.estimate import t_quantile
from spectune.stats.speed import speed
from spectune.stats.stopping import StopRule
from spectune.trial.prompts import Pool

#: Fine enough that the burst goes through the prompts, so that both clients have sent the same.
PRECISION = 0.001
#: With more noise than this nearly any two figures agree, so the run shows nothing and fails.
MOST_NOISE = 0.08


def prompts(kind: str, count: int, tokens: int, seed: int) -> Pool:
    def characters(turns: Any) -> int:
        return len(turns[0].messages[0]["content"])

    starter = harness.starter_pool(sys.maxsize, tokens).values()
    chosen = [
        turns for turns in starter if (characters(turns) > 500 if kind == "long" else characters(turns) < 130)
    ]
    return dict(enumerate(random.Random(seed).sample(chosen[:count], len(chosen[:count]))))


def own_run(port: int, pool: Pool, streams: int) -> dict[str, float]:
    # With no seconds to spend, the rule times the fewest requests that it ever does.
    rule = StopRule(Goal(), PRECISION, len(pool), seconds=0, burst_follows=True)
    measurement = harness.measure(port, pool, streams, rule)
    estimate, samples = speed(measurement.runs, Goal(), acceptance.pool([measurement])), measurement.samples
    replies = measurement.runs[0].acceptance + measurement.burst.acceptance
    return {
        "spectune": estimate.value,
        "spectune_plain_count": speed(measurement.runs, Goal()).value,
        "tokens_per_step": acceptance.tokens_per_step(replies).value,
        "prefill_share": sum(s.ttft_ms for s in samples) / sum(s.e2e_ms for s in samples),
    }


def peer_run(vllm: str, model: str, port: int, pool: Pool, streams: int) -> dict[str, float]:
    counted, padding = list(pool.values()), 0 if streams == 1 else streams
    sent = dict(enumerate(counted[len(counted) - padding :] + counted + counted[:padding]))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "peer.json")
        saving = {"served-model-name": "served", "save-result": True, "save-detailed": True}
        settings = harness.bench_settings(sent, path.parent, streams) | saving | {"result-filename": path}
        env = os.environ | harness.SERVER_ENV | {"OPENAI_API_KEY": harness.API_KEY}
        command = harness.chat_bench_command(vllm, model, port, settings)
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode or (result := json.loads(path.read_text()))["failed"]:
            sys.exit(f"`vllm bench serve` failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    steady = slice(padding, padding + len(pool))
    return {
        "peer": streams * sum(result["output_lens"][steady]) / sum(result["latencies"][steady]),
        "peer_whole_run": result["output_throughput"],
    }


def judged(cells: dict[str, list[dict[str, float]]]) -> dict[str, Any]:
    groups = [[turn[name] for turn in turns] for turns in cells.values() for name in ("spectune", "peer")]
    noise, repeats = harness.noise(groups), len(groups[0])
    reach = t_quantile(len(groups) * (repeats - 1), 1 - 0.05 / len(cells))
    figures = {}
    for label, turns in cells.items():
        cell = {name: fmean(turn[name] for turn in turns) for name in turns[0]}
        ratio = cell["spectune"] / cell["peer"]
        margin = reach * noise * math.sqrt(2 / repeats)
        figures[label] = {**cell, "ratio": ratio, "margin": margin, "agrees": abs(math.log(ratio)) <= margin}
    return {
        "cells": figures,
        "noise": noise,
        "ratio": geometric_mean(cell["ratio"] for cell in figures.values()),
        "quiet_enough": noise <= MOST_NOISE,
        "agrees": all(cell["agrees"] for cell in figures.values()),
    }


def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--model", default=harness.SMALL_MODEL)
    parser.add_argument("--dtype", default=harness.usual_dtype())
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--prompts", type=int, default=8, help="and two more for each stream")
    parser.add_argument("--short-tokens", type=int, default=24, help="output limit for the short prompts")
    parser.add_argument("--long-tokens", type=int, default=8, help="output limit for the long prompts")
    parser.add_argument("--repeats", type=int, default=4, choices=range(2, 100), metavar="N")
    options = parser.parse_args()
    model = harness.local_folder(options.model)
    settings = {"model": model, "dtype": options.dtype, "no-enable-prefix-caching": True}
    cells: dict[str, list[dict[str, float]]] = {}
    with harness.speculating_server(options.vllm, settings, harness.NGRAM) as port:
        for kind, tokens in (("short", options.short_tokens), ("long", options.long_tokens)):
            for streams in options.streams:
                label = f"{kind}, {streams} at once"
                for repeat in range(options.repeats):
                    pool = prompts(kind, options.prompts + 2 * streams, tokens, repeat)
                    figures = own_run(port, pool, streams) if repeat % 2 else {}
                    figures |= peer_run(options.vllm, model, port, pool, streams)
                    figures |= {} if repeat % 2 else own_run(port, pool, streams)
                    cells.setdefault(label, []).append(figures)
                    print(f"{label}: {harness.as_json(figures)}", flush=True)
    print(harness.as_json(result := judged(cells)))
    sys.exit(not (result["agrees"] and result["quiet_enough"]))


if __name__ == "__main__":
    main()
