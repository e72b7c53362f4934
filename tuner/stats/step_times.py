"""A decode step's time at each length of a sweep, with prefills, drift and stalls taken out.

    a step's time = (a fixed part + drafting requests x that length's price + prefills) x the machine's pace

A lookup drafts only where it finds a match, so a plain mean would mostly show which text a length had met.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spectune.core.sweep import Slice

#: The machine's pace is fitted for each stretch of this many slices, or more in a long measurement.
_STRETCH_SLICES, _MOST_STRETCHES = 14, 24
#: A slice that is further off than this many standard deviations counts for less.
_OUTLIER = 2.0
#: Keeps a few slices that agree by chance from passing for a precise figure.
_PRIOR_NOISE, _PRIOR_SLICES = 0.05, 2
_ROUNDS = 5
_FEWEST_SLICES = 3


@dataclass(frozen=True)
class StepTimes:
    ms: Mapping[int, float]
    #: Relative standard errors.
    error: Mapping[int, float]
    #: The mean of the steps that were made, and their share of decoding. The rest waited for prefills.
    mean_ms: float
    stepping_share: float
    #: Lengths with so few slices that one stall could have set their time.
    unproven: frozenset[int]


def step_times(slices: Sequence[Slice], drafted_shares: Mapping[int, float]) -> StepTimes:
    """For each length of `drafted_shares`, at the share of requests that would have a draft there."""
    length, steps, ms, decoding, drafted, prefill = np.array(
        [(s.length, s.steps, s.ms, s.decoding, s.drafted, s.prefill_tokens) for s in slices], float
    ).T
    lengths = np.array(sorted({*drafted_shares, *length.astype(int).tolist()} - {0}))
    unit_ms, batch, is_mixed = ms.sum() / steps.sum(), decoding.sum() / steps.sum(), prefill > 0
    times = ms / steps / unit_ms
    decode = np.column_stack([times**0, (length[:, None] == lengths) * (drafted / steps / batch)[:, None]])
    parts = np.column_stack([decode, is_mixed, prefill / steps / max(prefill.max(), 1)])
    stretches = min(max(len(slices) // _STRETCH_SLICES, 1), _MOST_STRETCHES)
    pace = np.eye(stretches)[np.arange(len(slices)) * stretches // len(slices)]
    pace -= np.average(pace, axis=0, weights=ms)
    # Where the slices cannot tell, a length costs what its neighbours do and a prefill only its tokens.
    unknowns = np.eye(parts.shape[1] + stretches)
    priors = np.vstack([np.diff(unknowns[1 : 1 + len(lengths)], axis=0), unknowns[decode.shape[1]]])

    expected, weights = times, steps / _PRIOR_NOISE**2
    for _ in range(_ROUNDS):
        design = np.column_stack([parts, pace * expected[:, None]])
        rows = design / expected[:, None]
        covariance = np.linalg.pinv((rows.T * weights) @ rows + priors.T @ priors, 1e-10, hermitian=True)
        solution = covariance @ (rows.T * weights) @ (times / expected)
        fitted = np.maximum(design @ solution, 0.1 * times)
        expected = np.maximum(parts @ solution[: parts.shape[1]], 0.1 * times)
        freedom = 1 - weights * ((rows @ covariance) * rows).sum(axis=1)
        weights = steps * _trust((times / fitted - 1) * np.sqrt(steps), freedom, is_mixed)

    wanted = np.zeros((len(drafted_shares), len(solution)))
    wanted[:, 0] = 1
    wanted[:, 1 : 1 + len(lengths)] = [(lengths == k) * share for k, share in drafted_shares.items()]
    own = np.maximum(wanted @ solution, 0.1 * times.min())
    errors = np.sqrt(np.abs(((wanted @ covariance) * wanted).sum(axis=1))) / own
    mean = max(np.average(decode @ solution[: decode.shape[1]], weights=decoding), own.min())
    return StepTimes(
        dict(zip(drafted_shares, (unit_ms * own).tolist(), strict=True)),
        dict(zip(drafted_shares, errors.tolist(), strict=True)),
        mean_ms=float(unit_ms * mean),
        stepping_share=float(min(mean / np.average(times, weights=decoding), 1)),
        unproven=frozenset(k for k in drafted_shares if (length == k).sum() < _FEWEST_SLICES),
    )


def _trust(misses: np.ndarray, freedom: np.ndarray, is_mixed: np.ndarray) -> np.ndarray:
    """One over each slice's variance. Steps with a prefill have a noise of their own."""
    trust = np.empty_like(misses)
    for kind in (is_mixed, ~is_mixed):
        sizes = np.abs(misses[kind])
        limit = 2 * _OUTLIER * max(np.median(sizes), _PRIOR_NOISE / 10) if kind.any() else 1
        squares = (np.minimum(sizes, limit) ** 2).sum() + _PRIOR_SLICES * _PRIOR_NOISE**2
        trust[kind] = (
            (freedom[kind].sum() + _PRIOR_SLICES) / squares * (limit / np.maximum(sizes, limit)) ** 2
        )
    return trust
