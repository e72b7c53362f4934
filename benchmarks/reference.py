"""The true order of some of wall_time.py's configs, from static launches that are measured long and in turns.

    python benchmarks/reference.py OUT.json 'ngram K=6' 'ngram K=7' ...

The servers are all up at once, and each conversation goes to one after another in a shuffled order. So they
all get the same text and the same machine. They are launched afresh for each part of the conversations.
A server of the default model takes 4 GiB.

A speed is relative to the best config. Its `error` is a standard error: the larger of that from the choice
of conversations and that from the scatter between launches.
"""

import argparse
import contextlib
import math
import random
import shlex
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import stdev

import harness
import uvloop
import wall_space

from spectune.core.candidate import Candidate
from spectune.profiles.loading import load_profile
from spectune.stats.estimate import Estimate, combine, mean_of, ratio_of_sums
from spectune.trial.client import Client, Timing, open_session
from spectune.trial.prompts import Call, Pool

_SMALL_CACHE = {"num-gpu-blocks-override": 40}
#: An OpenMP thread spins for 0.2 s after its work, and would slow the next server.
_REST_S = 0.25


def meet(options: argparse.Namespace, group: Sequence[Candidate], pool: Pool) -> dict[Candidate, Estimate]:
    with contextlib.ExitStack() as stack:
        servers = {}
        for candidate in group:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            config = {"model": options.model, **harness.SERVER_SETTINGS, **_SMALL_CACHE}
            if candidate.drafter:
                config["speculative-config"] = candidate.speculative_config
            started = harness.launched(shlex.quote(options.vllm), scratch, config, harness.SERVER_ENV)
            servers[candidate] = stack.enter_context(started)
        for server in servers.values():
            if not server.wait_until_ready():
                sys.exit(f"vLLM did not start:\n{server.log.read_text()[-4000:]}")
        return uvloop.run(take_turns({each: server.port for each, server in servers.items()}, pool))


async def take_turns(ports: dict[Candidate, int], pool: Pool) -> dict[Candidate, Estimate]:
    terms = {candidate: [] for candidate in ports}
    order, first = random.Random(min(pool)), next(iter(pool))
    for salt, number in [("warm-up", first), *(("timed", number) for number in pool)]:
        for candidate in order.sample(list(ports), len(ports)):
            time.sleep(_REST_S)
            async with open_session(f"http://127.0.0.1:{ports[candidate]}", harness.API_KEY) as session:
                for turn, request in enumerate(pool[number]):
                    timing, call = Timing(time.perf_counter()), Call(number, turn, request, salt)
                    reply = await Client(session, "served").stream(call, timing, read=True)
                    if salt == "timed":
                        terms[candidate].append((number, reply.output_tokens, timing.last_byte - timing.due))
    speeds = {candidate: ratio_of_sums(own) for candidate, own in terms.items()}
    said = (f"{wall_space.name_of(c.speculative_config)} {speed.value:.1f}" for c, speed in speeds.items())
    print(f"tokens/s: {', '.join(said)}", flush=True)
    return speeds


def main() -> None:
    parser = wall_space.parser_for(__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--conversations", type=int, default=36, help="for each launch")
    parser.add_argument("--launches", type=int, default=3, choices=range(2, 21), metavar="N")
    options = wall_space.read_options(parser)
    known = {wall_space.name_of(each.speculative_config): each for each in wall_space.candidates(options)}
    if unknown := set(options.configs) - set(known):
        parser.error(f"there is no config {', '.join(unknown)}. Choose from {', '.join(known)}.")
    numbered = enumerate(load_profile("starter", temperature=0, max_tokens=options.tokens).conversations)
    pools = [dict(islice(numbered, options.conversations)) for _ in range(options.launches)]
    if not all(pools):
        parser.error("the profile has too few conversations for so many launches")

    group = [known[name] for name in options.configs]
    rounds = [meet(options, group, pool) for pool in pools]
    best = max(group, key=lambda candidate: sum(speeds[candidate].log_value for speeds in rounds))
    figures = {}
    for name in options.configs:
        ratios = [combine([(1, speeds[known[name]]), (-1, speeds[best])]) for speeds in rounds]
        scatter = stdev(each.log_value for each in ratios) / math.sqrt(len(ratios))
        figures[name] = {"speed": mean_of(ratios).value, "error": max(mean_of(ratios).error, scatter)}
    options.out.write_text(harness.as_json(figures) + "\n")
    print(harness.as_json(figures))


if __name__ == "__main__":
    main()
