"""Launches of a simulated model, as the output check sees them.

Nothing here is what the check assumes. The vocabulary has a long tail, which takes over for stretches.
Logits are rounded as bfloat16 is, so ties are common. The pass that writes a token and the pass that scores
it each have noise of their own, with outliers where a mixture of experts routes differently.
"""

from dataclasses import dataclass

import numpy as np

from spectune.core.measurement import Measurement
from spectune.stats.token_odds import Odds, Sampling
from spectune.trial.probes import BAND_REPLY_TOKENS, MIX, PROBE_TOKENS
from spectune.trial.scoring import reply_score
from spectune.trial.transcripts import Transcript

_HEAD = 32
#: How many tokens each column stands for: 150,000 in all, the tail in ever larger groups.
_SIZES = np.concatenate([np.ones(_HEAD), np.diff(np.geomspace(_HEAD, 150_000, 25))])
_LOG_RANKS = np.log(np.cumsum(_SIZES) - _SIZES / 2 + 0.5)
_PROMPT_PLACES = 16


@dataclass(frozen=True)
class Model:
    #: The share of tokens that are all but certain.
    certainty: float
    #: The deviation of one pass's logits, in nats.
    noise: float = 0.0
    #: The share of tokens at which a pass routes to other experts, and moves its logits by about a nat.
    rerouted: float = 0.0


@dataclass(frozen=True)
class Fault:
    #: How far the temperature is moved towards 1.
    temperature: float = 0.0
    #: What the temperature is multiplied by.
    heat: float = 1.0
    #: The share of tokens that are a wrong draft, and that are random with logits to match.
    unverified: float = 0.0
    garbage: float = 0.0
    #: The share of sampled tokens that are the top choice regardless.
    lenient: float = 0.0


def _logits(rng, count, certainty):
    slopes = np.where(rng.random(count) < certainty, rng.uniform(4, 12, count), rng.uniform(1.4, 3, count))
    if rng.random() < 0.1:
        slopes[rng.integers(count) :] = rng.uniform(0.9, 1.4)
    logits = -slopes[:, None] * _LOG_RANKS
    logits[:, :_HEAD] += rng.gumbel(size=(count, _HEAD)) * 0.7
    return logits


def _one_pass(rng, logits, model, extra):
    spread = model.noise * extra * rng.lognormal(0, 0.4, len(logits))
    spread += rng.random(len(logits)) < model.rerouted * extra
    noisy = np.round((logits + spread[:, None] * rng.normal(size=logits.shape)) * 8) / 8
    return noisy - np.log(np.exp(noisy) @ _SIZES)[:, None]


def _sample(rng, logprobs, sampling):
    if not sampling.temperature:
        return logprobs.argmax(axis=1)
    order = np.argsort(-logprobs, axis=1)
    weights = np.exp(np.take_along_axis(logprobs, order, axis=1) / sampling.temperature) * _SIZES[order]
    if sampling.top_k:
        weights[:, sampling.top_k :] = 0
    weights[weights.cumsum(axis=1) - weights > sampling.top_p * weights.sum(axis=1, keepdims=True)] = 0
    ends = weights.cumsum(axis=1)
    picks = (ends < rng.random((len(ends), 1)) * ends[:, -1:]).sum(axis=1)
    return order[np.arange(len(order)), picks]


def _odds(logprobs, tokens, count):
    chosen = logprobs[np.arange(len(tokens)), tokens].tolist()
    return list(map(Odds, chosen, (-np.sort(-logprobs, axis=1)[:, :count]).tolist()))


def _score(rng, model, fault, extra, prompt, source, sampling, count):
    own = np.random.default_rng(prompt)
    certainty = np.clip(model.certainty + own.normal(0, 0.15), 0, 1)
    logits = _logits(rng, count, certainty)
    written = _one_pass(rng, logits, model, extra)
    moved = sampling.temperature and sampling.temperature + fault.temperature * (1 - sampling.temperature)
    tokens = _sample(rng, written, Sampling(moved * fault.heat, sampling.top_k, sampling.top_p))
    tokens = np.where(rng.random(count) < fault.lenient, written.argmax(axis=1), tokens)
    tokens = np.where(rng.random(count) < fault.unverified, rng.geometric(0.4, count).clip(max=20), tokens)
    garbage = rng.random(count) < fault.garbage
    tokens[garbage] = len(_SIZES) - 1
    written[garbage, -1] = 0

    reading = _logits(own, _PROMPT_PLACES, certainty / 2)
    people = _sample(own, reading, Sampling(1.0))
    odds = _odds(_one_pass(rng, reading, model, 1), people, 1)
    odds += _odds(_one_pass(rng, logits, model, 1), tokens, 5 if sampling.temperature else 1)
    as_written = () if source == "timed" else _odds(written, tokens, 1)
    # Each band needs a length of its own, and only the last places of a prompt are read.
    length = 100 + prompt % 10_000
    transcript = Transcript(prompt, 0, source, {}, sampling, [0] * length, [], as_written)
    return reply_score(transcript, dict(enumerate(odds, length - _PROMPT_PLACES)))


def checked_launch(
    rng, study, model, traffic, *, fault=None, extra_noise=1.0, timed=(3, 48), bands=2, batches=1
):
    """Launches of one `study` share their prompts. `extra_noise` is that of the verifying pass."""
    fault, first = fault or Fault(), 100 * study

    def score(prompt, *how):
        return _score(rng, model, fault, extra_noise, first + prompt, *how)

    return Measurement(
        scores=[
            *(score(n, "timed", traffic, timed[1]) for n in range(timed[0])),
            *(score(90 + n, "band", Sampling(0), BAND_REPLY_TOKENS) for n in range(bands)),
        ],
        probe_scores=[
            score(n % timed[0], "probe", Sampling(temperature), PROBE_TOKENS)
            for n, temperature in enumerate(MIX * batches)
        ],
    )


def mismatch(model, extra_noise=1.0):
    """The KL divergence between the two passes, in nats a token, and how often their top choices differ."""
    rng = np.random.default_rng(0)
    logits = np.concatenate([_logits(rng, 100, model.certainty) for _ in range(200)])
    written, scored = _one_pass(rng, logits, model, extra_noise), _one_pass(rng, logits, model, 1)
    differ = written.argmax(axis=1) != scored.argmax(axis=1)
    return float(((np.exp(written) * (written - scored)) @ _SIZES).mean()), float(differ.mean())
