"""What the target's log-probabilities say of the tokens of one reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: Wrong ways to sample: the share of tokens that are affected, and the factor on their temperature.
#: A factor of 0 takes the top choice, as a server does that accepts drafts too readily.
MISFITS = ((1.0, 2.0), (0.4, 3.0), (0.3, 0.0), (0.8, 0.0))
#: Below this, the noise between two passes looks like a higher temperature.
_LEAST_TEMPERATURE = 0.5
#: In units of the temperature. One token that rounding has moved far must not decide a check.
_WIDEST_GAP = 6.0
#: Rounding can put a token on either side of a cut-off.
_CUT_OFF_SLACK = 0.05
#: At most 20 tokens are this likely, so a server's top 20 always tell whether a token is.
_PROMPT_FLOOR = -3.0
#: Stands for an impossible token, so that one such token does not swamp a mean.
NEVER = -50.0


@dataclass(frozen=True)
class Odds:
    """The log-probability of the token that was written, and those of the likeliest, in falling order."""

    chosen: float
    top: Sequence[float]

    @property
    def gap(self) -> float:
        return max(0.0, self.top[0] - self.chosen)


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    #: Penalties and grammars change the odds in ways that the log-probabilities do not show.
    is_constrained: bool = False

    @property
    def wild_gap(self) -> float:
        """The gap in nats past which neither rounding at a near-tie nor sampling explains a token."""
        return 2 + 14 * self.temperature

    @property
    def forbidden_gap(self) -> float:
        """The same by the odds that a token was chosen from, which hold no rounding. Its chance is 1e-7."""
        return 0.1 + 16 * self.temperature if self.temperature < _LEAST_TEMPERATURE else math.inf


def prompt_reading(prompt: Sequence[Odds]) -> float:
    return fmean(max(odds.chosen, _PROMPT_FLOOR) for odds in prompt)


def misfits(reply: Sequence[Odds], sampling: Sampling) -> tuple[float, ...]:
    """For each of MISFITS, the log of how much better it explains the reply than right sampling does.

    From a sound server each token's ratio has a mean of at most 1. So however replies are added up, the
    chance that a sum reaches x is at most exp(-x) (Ville's inequality).
    """
    if sampling.temperature < _LEAST_TEMPERATURE or sampling.is_constrained:
        return ()
    top = np.array(list(zip_longest(*(odds.top for odds in reply), fillvalue=NEVER))).T
    top = top[:, : sampling.top_k] if sampling.top_k > 0 else top
    gaps = (top[:, :1] - top) / sampling.temperature
    own = np.array([odds.gap for odds in reply]) / sampling.temperature
    weights = np.exp(-gaps)
    least_rest, most_rest = _weight_of_the_rest(top, sampling)

    def ratios(factor: float) -> Floats:
        if not factor:
            # Where all that are listed tie, more may.
            return np.where(gaps[:, -1] > 0, (own == 0) / _most_for_the_top(weights, least_rest, sampling), 1)
        if most_rest is None:
            return np.ones(len(reply))
        widest = np.minimum(gaps[:, -1], _WIDEST_GAP)
        lifts = np.exp((1 - 1 / factor) * np.minimum(np.c_[own, gaps, widest], widest[:, None]))
        return np.asarray(lifts[:, 0] / np.average(lifts[:, 1:], 1, np.c_[weights, most_rest]))

    return tuple(float(np.log(1 - share + share * ratios(factor)).sum()) for share, factor in MISFITS)


def _weight_of_the_rest(top: Floats, sampling: Sampling) -> tuple[Floats, Floats | None]:
    """The least and the most that the tokens beyond `top` can weigh, against the top choice's 1."""
    nothing = np.zeros(len(top))
    if sampling.top_k == top.shape[1]:
        return nothing, nothing
    unlisted = np.maximum(0, 1 - np.exp(np.minimum(top, 0)).sum(axis=1))
    # As if each were as likely as the last one listed. That is exact at temperature 1.
    bound = unlisted * np.exp((top[:, -1] - top[:, 0]) * (1 / sampling.temperature - 1) - top[:, 0])
    is_cut = sampling.top_k > 0 or sampling.top_p < 1 or sampling.min_p > 0
    least = bound if sampling.temperature >= 1 and not is_cut else nothing
    return least, bound if sampling.temperature <= 1 else None


def _most_for_the_top(weights: Floats, rest: Floats, sampling: Sampling) -> Floats:
    """The highest chance that the top choice, with its ties, can have."""
    allowed = weights >= sampling.min_p * (1 + _CUT_OFF_SLACK)
    if sampling.top_p < 1:
        before = weights.cumsum(axis=1) - weights
        allowed &= before < (sampling.top_p - _CUT_OFF_SLACK) * weights.sum(axis=1, keepdims=True)
    ties = (weights == 1).sum(axis=1)
    return np.asarray(ties / np.maximum(ties, (weights * allowed).sum(axis=1) + rest))
