"""The smallest faults that the output check catches, on real vLLM 0.32.

    python benchmarks/planted_faults.py

One server has the faults of scripts/cpu-vllm/planted_faults.py, at one strength after another. Each check is
the least that a launch gets: three timed replies and two mixed batches, or for the fault in long contexts one
prompt of over 4,000 tokens. It is held to the same check of a server that does not speculate.
"""

import asyncio
import contextlib
import json
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import harness

from spectune.core.measurement import LoadRun, Measurement
from spectune.profiles.profile import Load, Request
from spectune.stats.output_check import wrong_output
from spectune.trial.check import Check, CheckSpec
from spectune.trial.client import Client, Timing, open_session
from spectune.trial.load import Exchange
from spectune.trial.prompts import Call, Pool, fresh_salt, requests_of
from spectune.trial.scoring import Scorer

CONTEXT = 8192
DRAFTERS = {
    "ngram": harness.NGRAM,
    "draft_model": {
        "method": "draft_model",
        "model": "HuggingFaceTB/SmolLM2-135M",
        "num_speculative_tokens": 3,
    },
}
STRENGTHS = {"temperature": (1, 0.5, 0.25), "unverified": (0.1, 0.05, 0.02), "long_context": (0.2, 0.1, 0.05)}
LONG_PROMPT_WORDS = 3000


def pools(checks: int) -> tuple[list[Pool], Pool]:
    starter = list(harness.starter_pool(200, max_tokens=32).items())
    words = " ".join(turns[0].messages[0]["content"] for _, turns in starter).split(" ")
    text = f"{' '.join(words[:LONG_PROMPT_WORDS])}\n\nRepeat the text above."
    long = Request(({"role": "user", "content": text},), {"max_tokens": 32, "temperature": 0})
    short = [each for each in starter if len(each[1][0].messages[0]["content"]) < 400]
    return [dict(short[3 * n : 3 * n + 3]) for n in range(checks)], {999: (long,)}


async def check(port: int, timed: Pool, long: Pool | None = None, batches: int = 2) -> Measurement:
    async def explain(error: Exception) -> str:
        raise error

    async with open_session(f"http://127.0.0.1:{port}", harness.API_KEY) as session:
        client = Client(session, "served")
        measurement = Measurement([LoadRun(Load(1), ())], seconds={"launch": 0})
        scorer = Scorer(client, CONTEXT, is_on_runner_v2=False, graph_tokens=None, step_tokens=None)
        checker = Check(CheckSpec({}, requests_of(long or {}), batches), scorer, measurement, explain)
        if long:
            await checker.score_bands()
            return measurement
        calls = [Call(number, 0, turns[0], fresh_salt()) for number, turns in timed.items()]
        replies = (client.stream(call, Timing(time.perf_counter()), read=True) for call in calls)
        await checker.run(list(map(Exchange, calls, await asyncio.gather(*replies))))
        return measurement


@contextlib.contextmanager
def server(vllm: str, faults: Path, speculative: Mapping[str, Any] | None) -> Iterator[int]:
    config = {**harness.SERVER_SETTINGS, "model": harness.SMALL_MODEL, "max-model-len": CONTEXT}
    config |= {"speculative-config": speculative} if speculative else {}
    env = {**harness.SERVER_ENV, "HF_HUB_OFFLINE": "0", "PLANTED_FAULTS": str(faults)}
    with harness.launched(shlex.quote(vllm), faults.parent, config, env) as started:
        if not started.wait_until_ready():
            sys.exit(f"vLLM did not start:\n{started.log.read_text()[-4000:]}")
        yield started.port


def main() -> None:
    parser = harness.parser_for(__doc__)
    parser.set_defaults(vllm=str(harness.ROOT / ".venv-vllm/wrapper/vllm-faulty"))
    parser.add_argument("--checks", type=int, default=5, help="for each strength")
    parser.add_argument("--drafter", choices=DRAFTERS, default="ngram")
    options = parser.parse_args()
    timed, long = pools(options.checks)
    cells = [("none", 0), *((fault, each) for fault, strengths in STRENGTHS.items() for each in strengths)]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        faults = Path(folder, "faults.json")
        faults.write_text("{}")
        with server(options.vllm, faults, None) as port:
            short_known = [asyncio.run(check(port, pool)) for pool in timed]
            long_known = asyncio.run(check(port, {}, long))
        print(f"The long prompt has {long_known.scores[0].prompt_tokens} tokens.")
        with server(options.vllm, faults, DRAFTERS[options.drafter]) as port:
            for fault, strength in [*cells, ("long_context", 0)]:
                faults.write_text(json.dumps({fault: strength}))
                is_long, rejected = fault == "long_context", []
                for pool, known in zip(
                    timed, [long_known] * len(timed) if is_long else short_known, strict=True
                ):
                    own = asyncio.run(check(port, pool, long if is_long else None))
                    wrong = wrong_output(own.scores, known.scores)
                    rejected.append(wrong or wrong_output(own.probe_scores, known.probe_scores))
                rows.append({"fault": fault, "strength": strength, "rejected": sum(map(bool, rejected))})
                example = next((each.words for each in rejected if each), "")
                print(
                    f"{fault:13}{strength:5}  {rows[-1]['rejected']} of {len(timed)}  {example}", flush=True
                )
    print(json.dumps({"drafter": options.drafter, "checks": options.checks, "cells": rows}))


if __name__ == "__main__":
    main()
