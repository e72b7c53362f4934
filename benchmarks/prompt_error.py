"""How much a speed depends on which prompts were sent: spectune's method against a plain count, on real vLLM.

    python benchmarks/prompt_error.py

One server speculates on `starter` prompts, greedy. By default it is a 360M model with n-gram drafting, which
needs no draft model. spectune times a few requests at one stream and then makes a burst. The plain count is
given the requests that one stream gets through in the same time.

`ratio` is spectune's error over the plain count's, and the benchmark fails above a half. Each error is the
spread of that method's figure when as many prompts as it got through are drawn again and again from all
that were sent. A drawn reply has its real tokens and steps, and a time that is fitted to the timed requests,
so the machine's noise is not in it. `stated_error` is what each method makes of its own run: it has that
noise in it, and from a few requests it is rough.
"""

import asyncio
import json
import math
import random
import sys
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

import harness
import numpy as np
from scipy.optimize import nnls

from spectune.core.effort import Effort
from spectune.core.goal import Goal
from spectune.core.measurement import Burst, LoadRun, Measurement, ReplySteps, Sample
from spectune.profiles.profile import Load
from spectune.stats import acceptance
from spectune.stats.speed import speed
from spectune.stats.stopping import StopRule
from spectune.trial.client import Client, open_session
from spectune.trial.prompts import Pool

MOST_RATIO = 0.5
DRAWS = 2000
#: Enough to tell how many requests a plain count gets through.
PLAIN_SECONDS = 100


async def prompt_tokens(port: int, pool: Pool) -> dict[int, int]:
    async with open_session(f"http://127.0.0.1:{port}", harness.API_KEY) as session:
        return {n: len(await Client(session, "served").tokenize(turns[0])) for n, turns in pool.items()}


def population(measured: Sequence[Measurement], sizes: dict[int, int]) -> list[tuple[Sample, ReplySteps]]:
    """Every prompt that was sent, as it would run at one stream."""
    samples = [sample for each in measured for sample in each.samples]
    timed = [reply for each in measured for reply in each.runs[0].acceptance]

    def decode_terms(reply: ReplySteps) -> list[float]:
        # A step costs more when it has drafts to verify, and when its context is long.
        return [reply.steps, reply.tokens - reply.steps, reply.steps * sizes[reply.conversation]]

    prefill, _ = nnls([[1, s.prompt_tokens] for s in samples], [s.ttft_ms for s in samples])
    decode, _ = nnls(list(map(decode_terms, timed)), [s.e2e_ms - s.ttft_ms for s in samples])
    replies = {reply.conversation: reply for each in measured for reply in (*each.burst.acceptance, *timed)}
    members = []
    for number, reply in replies.items():
        ttft_ms = float(np.dot(prefill, [1, sizes[number]]))
        e2e_ms = ttft_ms + float(np.dot(decode, decode_terms(reply)))
        members.append((Sample(number, 0, 0.0, ttft_ms, e2e_ms, 0.0, sizes[number], reply.tokens + 1), reply))
    return members


def error(members: Sequence[tuple[Sample, ReplySteps]], timed: int, untimed: int) -> float:
    draws, figures = random.Random(0), []
    for _ in range(DRAWS):
        drawn = draws.choices(members, k=timed + untimed)
        samples = tuple(replace(sample, conversation=n) for n, (sample, _) in enumerate(drawn[:timed]))
        replies = tuple(replace(reply, conversation=n) for n, (_, reply) in enumerate(drawn))
        run = LoadRun(Load(1), samples, acceptance=replies[:timed])
        # The first timed requests are replayed, as in a real burst.
        burst = Burst(replies[: acceptance.FEWEST_SHARED] + replies[timed:])
        pooled = acceptance.pool([Measurement([run], burst)]) if untimed else None
        figures.append(speed([run], Goal(), pooled).log_value)
    return stdev(figures)


def compare(own: Measurement, plain: Measurement, sizes: dict[int, int]) -> dict[str, Any]:
    members = population([own, plain], sizes)
    timed = {sample.conversation for sample in own.samples}
    untimed = {reply.conversation for reply in own.burst.acceptance} - timed
    plain_count = round(1000 * own.duration_s / fmean(sample.e2e_ms for sample in plain.samples))
    own_speed, plain_speed = speed(own.runs, Goal(), acceptance.pool([own])), speed(plain.runs, Goal())
    errors = error(members, len(timed), len(untimed)), error(members, plain_count, 0)
    return {
        "seconds": own.seconds,
        "tokens_per_step": acceptance.tokens_per_step([reply for _, reply in members]).value,
        "spectune": {
            "timed": len(timed),
            "untimed": len(untimed),
            "retakes": own.runs[0].retakes,
            "tokens_per_s": own_speed.value,
            "stated_error": own_speed.error,
            "error": errors[0],
        },
        "plain": {
            "timed": plain_count,
            "tokens_per_s": plain_speed.value,
            "stated_error": plain_speed.error,
            "error": errors[1],
        },
        "ratio": errors[0] / errors[1],
    }


def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default=harness.usual_dtype())
    parser.add_argument("--speculative-config", type=json.loads, default=harness.NGRAM, help="JSON")
    parser.add_argument("--prompts", type=int, default=110, help="a search at one load has 110 of `starter`")
    parser.add_argument("--tokens", type=int, default=256, help="output limit")
    parser.add_argument("--precision", type=float, default=Effort().precision)
    parser.add_argument(
        "--timed-seconds", type=float, default=60, help="the most for spectune's timed requests"
    )
    options = parser.parse_args()
    pool, speculative = harness.starter_pool(options.prompts, options.tokens), options.speculative_config
    settings = {"model": harness.local_folder(options.model), "dtype": options.dtype}
    draft = {"model": harness.local_folder(speculative["model"])} if "model" in speculative else {}
    with harness.speculating_server(options.vllm, settings, speculative | draft) as port:
        rule = StopRule(Goal(), options.precision, len(pool), options.timed_seconds, burst_follows=True)
        own = harness.measure(port, pool, 1, rule)
        print(f"spectune: {len(own.samples)} timed, {len(own.burst.acceptance)} in the burst", flush=True)
        plain = harness.measure(
            port, pool, 1, StopRule(Goal(), 0, math.inf, min(own.duration_s, PLAIN_SECONDS)), may_retake=False
        )
        figures = compare(own, plain, asyncio.run(prompt_tokens(port, pool)))
    print(
        harness.as_json({"model": options.model, "dtype": options.dtype, "drafter": speculative, **figures})
    )
    sys.exit(figures["ratio"] > MOST_RATIO)


if __name__ == "__main__":
    main()
