"""What is believed of a drafter before it is measured at a length.

Beliefs are sets of plausible curves over K. They depend on how a method drafts, never on a model's name.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri

from spectune.decide.observation import Observation
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.methods import drafting_style

Array = NDArray[np.float64]

TARGET_CURVES = 1536
DRAFTER_CURVES = 8
ACCEPTANCE_CURVES = 128


@dataclass(frozen=True)
class Style:
    """Medians for one way of drafting. Costs are in baseline steps."""

    step_cost: float
    token_cost: float
    #: The power of K by which -log(acceptance) at a fixed position grows, and its spread.
    dilution: float
    dilution_spread: float


STYLES = {
    "sequential": Style(step_cost=0.04, token_cost=0.04, dilution=0.07, dilution_spread=0.06),
    "standalone": Style(step_cost=0.04, token_cost=0.14, dilution=0.07, dilution_spread=0.06),
    "block": Style(step_cost=0.15, token_cost=0.008, dilution=0.14, dilution_spread=0.12),
    "lookup": Style(step_cost=0.04, token_cost=0.003, dilution=0.07, dilution_spread=0.08),
}


def style_of(drafter: Drafter) -> Style:
    return STYLES[drafting_style(drafter)]


def _spread(count: int) -> Array:
    """Four rows of `count` quantiles, which cover their joint range more evenly than random draws."""
    steps = np.sqrt([2.0, 3.0, 5.0, 7.0])
    return np.asarray((0.5 + steps[:, None] * np.arange(1, count + 1)) % 1)[:, :, None]


def _around(median: float, log_spread: float, quantiles: Array) -> Array:
    return np.asarray(median * np.exp(log_spread * ndtri(quantiles)))


@lru_cache(maxsize=16)
def log_step_costs(style: Style, lengths: tuple[int, ...], drafted_share: float) -> Array:
    """Log cost of a step, by target curve, drafter curve and length. All drafters share the first axis."""
    k = np.array(lengths)
    per_step, per_token = _spread(DRAFTER_CURVES)[:2]
    drafting = _around(style.step_cost, 1.2, per_step) + _around(style.token_cost, 1.2, per_token) * k
    overhead, slope, family, bend = _spread(TARGET_CURVES)[:, :, None]

    # As in the published GPU sweeps: a concave curve, all of it scaled by what speculating costs.
    growth = (1 + drafted_share * _around(0.22, 0.4, slope) * k) ** (0.55 + 0.25 * bend)
    scaled = (0.85 + _around(0.5, 1.0, overhead)) * (growth + drafting / 2)

    # Otherwise verifying adds to a fixed overhead, from almost free to as dear as decoding.
    power = 4 * (k / 4) ** (0.7 + 0.6 * bend)
    knee = 0.2 * k + 2.5 * np.maximum(k - 1 - 9 * bend**1.2, 0)  # memory-bound, then compute-bound
    stair = 2 ** np.floor(1 + 3 * bend)
    stairs = 0.3 * k + 0.8 * stair * (k // stair)  # batches padded to a graph's or a kernel's size
    verifying = _around(0.1, 1.1, slope) * np.select([family < 0.75, family < 0.93], [power, knee], stairs)
    added = 1 + _around(0.1, 1.5, overhead) + drafted_share * verifying + drafting

    # One stream leaves a large GPU idle, and a step costs almost the same at any length.
    flat = 1 + _around(0.1, 1.0, overhead) + drafted_share * _around(0.006, 0.8, slope) * k + drafting / 3
    return np.asarray(np.log(np.select([family < 0.38, family < 0.42], [scaled, flat], added)))


def log_tokens_per_step(style: Style, lengths: Array, seen: Observation | None) -> Array:
    """Log tokens a step, by curve and length, carried over from the acceptance `seen` at one length."""
    level, drift, dilution = ndtri(_spread(ACCEPTANCE_CURVES)[:3])
    rates = np.clip(seen.acceptance if seen else (), 0, 1)
    unseen = np.arange(1, max(lengths.max() - len(rates), 0) + 1)
    if seen:
        # The chance of one more token, over the last few positions.
        last = np.concatenate([[1.0], rates])[-4:]
        onward = logit(np.clip(last[1:].sum() / max(last[:-1].sum(), 1e-9), 0.01, 0.99))
        odds = onward + 0.3 / np.sqrt(len(rates)) * level + (0.04 * drift - 0.02) * unseen
    else:
        odds = logit(0.75) + 0.8 * level + 0.04 * drift * unseen
    tail = np.cumprod(expit(odds), axis=1) * (rates[-1] if seen else 1)
    curves = np.hstack([np.tile(rates, (ACCEPTANCE_CURVES, 1)), tail])

    # Longer proposals start more of their steps just after a miss, where the text is hard.
    stretch = lengths / (seen.candidate.length if seen else lengths.mean())
    power = stretch ** (style.dilution + style.dilution_spread * dilution)
    proposed = np.arange(curves.shape[1]) < lengths[:, None]
    accepted = (curves[:, None, :] ** power[:, :, None] * proposed).sum(axis=2)
    return np.asarray(np.log1p((seen.drafted_share if seen else 1) * accepted))
