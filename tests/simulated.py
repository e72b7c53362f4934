"""Simulated launches, for testing statistics without a server."""

import math
import random

from spectune.core.candidate import Candidate
from spectune.core.measurement import Counters, LoadRun, ReplyScore, Sample
from spectune.profiles.profile import Load
from spectune.search_spaces.drafter import Drafter
from spectune.trial.scoring import wild_gap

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


def reply_scores(rng, prompts, temperature, *, tokens=60, corrupt_share=0.0):
    """Gaps as real vLLM gives them: mostly zero, with near-ties when greedy and a long tail when sampled."""
    scores = []
    for prompt in prompts:
        openness = random.Random(prompt).uniform(0.05, 0.5) * rng.uniform(0.6, 1.4)
        gaps = []
        for _ in range(tokens):
            if rng.random() < corrupt_share:
                gaps.append(rng.uniform(4, 30))
            elif temperature:
                gaps.append(rng.expovariate(1 / (1.8 * temperature)) if rng.random() < openness else 0.0)
            else:
                gaps.append(rng.expovariate(1 / 0.3) if rng.random() < 0.03 else 0.0)
        wild = sum(gap > wild_gap(temperature) for gap in gaps)
        prompt_logprob = random.Random(prompt).uniform(-5, -2) + rng.gauss(0, 0.03)
        scores.append(ReplyScore(prompt, 0, temperature, tokens, sum(gaps) / tokens, wild, prompt_logprob))
    return scores
