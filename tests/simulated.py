"""Simulated launches, for testing statistics without a server."""

import math
import random

from spectune.core.candidate import Candidate
from spectune.core.measurement import Counters, LoadRun, Sample
from spectune.profiles.profile import Load
from spectune.search_spaces.drafter import Drafter

ONE_STREAM = Load(concurrency=1)


def candidate(name, length=3):
    return Candidate(Drafter("draft_model", name, (length,)), length)


def sample(conversation, tokens=100, e2e_ms=1000.0, **fields):
    defaults = {"turn": 0, "due_s": 0.0, "ttft_ms": 10.0, "longest_gap_ms": 10.0, "prompt_tokens": 50}
    return Sample(conversation, output_tokens=tokens, e2e_ms=e2e_ms, **{**defaults, **fields})


def timed_run(rng, speedup, prompts, *, prompt_spread=0.2, launch_noise=0.01):
    """`speedup` is the true ratio of throughputs over all prompts; None is the baseline, at 100 tokens/s."""
    launch_factor = math.exp(rng.gauss(0, launch_noise))
    samples = []
    for prompt in prompts:
        own = random.Random(prompt)
        tokens = max(5, round(own.lognormvariate(5, 0.6)))
        ms_per_token = 10 * launch_factor * rng.lognormvariate(0, 0.02)
        if speedup is not None:
            # With a mean of 1, so that the true speed-up is as stated.
            ms_per_token *= own.lognormvariate(-(prompt_spread**2) / 2, prompt_spread) / speedup
        samples.append(sample(prompt, tokens, tokens * ms_per_token))
    counters = Counters(100, 300, 150, (70, 50, 30), 260, 10) if speedup else Counters(generated=260)
    return LoadRun(ONE_STREAM, tuple(samples), counters)
