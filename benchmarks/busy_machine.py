"""Whether studies on real vLLM stay true while another process takes a core at random times.

    python benchmarks/busy_machine.py

The truth comes first, on the quiet machine: the baseline and the config are launched in turns, and each
answers every prompt, for a plain count of tokens over time. Then fresh studies of that one config run beside
a process that spins and sleeps by turns. The JSON is printed last, and the exit status is 1 if more than one
study confirms an interval that misses the truth.
"""

import contextlib
import itertools
import multiprocessing
import os
import random
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import harness
import yaml

import spectune
from spectune.profiles.loading import load_profile
from spectune.stats.speed import throughput
from tests.stand_in.client import API_KEY, launched

PROMPTS = str(harness.ROOT / "scripts/demo-prompts.jsonl")
MAX_TOKENS = 48
MEAN_BUSY_S, MEAN_IDLE_S = 15, 45


def quiet_speed(vllm: str, config: dict[str, Any]) -> float:
    pool = dict(enumerate(load_profile(PROMPTS, temperature=0, max_tokens=MAX_TOKENS).conversations))
    with (
        tempfile.TemporaryDirectory() as scratch,
        launched(shlex.quote(vllm), Path(scratch), config, harness.SERVER_ENV) as server,
    ):
        if not server.wait_until_ready():
            sys.exit(f"vLLM did not start:\n{server.log.read_text()[-4000:]}")
        return throughput(harness.drive(server.port, API_KEY, pool, 1, len(pool)))


def quiet_speedups(vllm: str, model: str, pairs: int) -> Iterator[float]:
    baseline = {"model": model, **harness.SERVER_SETTINGS}
    configs = [baseline, {**baseline, "speculative-config": harness.NGRAM}]
    for pair in range(pairs):
        order = (-1) ** pair
        without, with_drafts = [quiet_speed(vllm, config) for config in configs[::order]][::order]
        print(f"quiet: {with_drafts:.1f} against {without:.1f} tokens/s", flush=True)
        yield with_drafts / without


def spin_at_random(seed: int) -> None:
    rng = random.Random(seed)
    while True:
        time.sleep(rng.expovariate(1 / MEAN_IDLE_S))
        until = time.monotonic() + rng.expovariate(1 / MEAN_BUSY_S)
        while time.monotonic() < until:
            pass


@contextlib.contextmanager
def busy(seed: int) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=spin_at_random, args=(seed,), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.terminate()
        process.join()


def busy_study(vllm: str, model: str, seed: int, truth: float) -> dict[str, Any]:
    options = {name: value for name, value in harness.NGRAM.items() if name.startswith("prompt_lookup")}
    drafter = {"method": "ngram", "lengths": [harness.NGRAM["num_speculative_tokens"]], "options": options}
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, busy(seed):
        space = Path(scratch, "space.yaml")
        space.write_text(yaml.safe_dump({"drafters": [{**drafter, "variants": []}]}))
        result = spectune.optimize(
            model,
            vllm=vllm,
            profile=PROMPTS,
            temperature=0,
            max_tokens=MAX_TOKENS,
            space=space,
            out=Path(scratch, "study"),
            server_args=harness.as_flags(harness.SERVER_SETTINGS),
        )
    speedup = result.challenger.speedup if result.challenger else result.speedup
    loads = itertools.chain.from_iterable(trial.loads for trial in [*result.trials, *result.confirmation])
    return {
        "outcome": result.outcome,
        "speedup": [speedup.value, speedup.low, speedup.high],
        "confirms_a_miss": result.confirmed and not speedup.low <= truth <= speedup.high,
        "launches": result.launches,
        "launch_noise": result.launch_noise,
        "retakes": sum(load.retakes for load in loads),
        "seconds": time.monotonic() - began,
    }


def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--model", default=harness.SMALL_MODEL)
    parser.add_argument("--studies", type=int, default=5)
    parser.add_argument("--pairs", type=int, default=3, help="of launches on the quiet machine")
    options = parser.parse_args()
    model = harness.local_folder(options.model)
    os.environ.update(harness.SERVER_ENV)
    quiet = list(quiet_speedups(options.vllm, model, options.pairs))
    truth, studies = geometric_mean(quiet), []
    for seed in range(options.studies):
        studies.append(busy_study(options.vllm, model, seed, truth))
        print(harness.as_json(studies[-1]), flush=True)
    misses = sum(study["confirms_a_miss"] for study in studies)
    print(harness.as_json({"truth": truth, "quiet_pairs": quiet, "studies": studies, "misses": misses}))
    sys.exit(misses > 1)


if __name__ == "__main__":
    main()
