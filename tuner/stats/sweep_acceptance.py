"""The steps that replies would take at one length, from steps that were made at many.

Every verified token counts, whatever the length of its step. Its chance to be missed is one factor for its
position in the draft, times one for the streak of accepted tokens before it. Without the second, short
lengths would be underrated: easy text comes in runs, and they start more of their steps inside one. A third
factor, a power of the length on the odds of a miss, takes up what still differs between lengths.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from spectune.core.measurement import Counters, ReplySteps
from spectune.core.sweep import ReplyDrafts

Array = NDArray[np.float64]

#: The shortest streak of each band.
_BANDS = np.array([0, 1, 2, 3, 4, 6, 9, 14, 24])
#: A factor leans on the one before it, as if that had given this many misses.
_BAND_PRIOR, _POSITION_PRIOR = 1.0, 15.0
#: Where a band and a position have this many misses, their own rate counts as much as the two factors.
_OWN_MISSES = 60.0
#: How far that power is expected to be from 0.
_PRIOR_POWER = 0.05
_ROUNDS = 8


@dataclass(frozen=True)
class AtLength:
    #: In the order given. Their steps are estimates, and differ as the replies did in how well they drafted.
    replies: list[ReplySteps]
    #: Of all steps: those with a draft, and those that got past each position.
    drafted_share: float
    passed_shares: tuple[float, ...]

    def counters(self, replies: Sequence[ReplySteps]) -> Counters:
        """What vLLM would have counted for some of the replies."""
        steps = sum(reply.steps for reply in replies)
        drafts = round(self.drafted_share * steps)
        passed = tuple(round(share * steps) for share in self.passed_shares)
        generated = sum(reply.tokens + 1 for reply in replies)
        return Counters(drafts, drafts * len(passed), sum(passed), passed, generated, len(replies))


def at_lengths(replies: Sequence[ReplyDrafts], lengths: Sequence[int]) -> dict[int, AtLength]:
    """A reply's steps are what the total loses when it is left out, which carries the error with them."""
    copies = Counter((reply.conversation, reply.turn) for reply in replies)
    weights = np.array([1 / copies[reply.conversation, reply.turn] for reply in replies])
    tokens = np.array([float(reply.tokens) for reply in replies])

    def sums(values: Array) -> Array:
        """Over all replies, then over all but each one."""
        weighted = (values.T * weights).T
        return np.asarray(weighted.sum(axis=0) - np.concatenate([weighted[:1] * 0, weighted]))

    verified, missed, power, with_draft = _counts(replies, max(lengths))
    count = sums(np.sign(tokens))
    reply_tokens = np.maximum(sums(tokens) / np.maximum(count, 1e-9), 1)
    to_miss = _chances_to_miss(sums(verified), sums(missed))

    found = {}
    for length in lengths:
        chances = to_miss[..., :length]
        going_on = np.maximum(1 - chances * max(length, 1) ** (power * (1 - chances)), 0)
        visits, passed = _mean_reply(going_on, reply_tokens)
        totals = count * visits.sum(axis=1)
        steps = np.clip((totals[0] - totals[1:]) / weights, tokens / (length + 1), tokens)
        steps *= totals[0] / (steps @ weights or 1)
        shares = visits[0] / visits[0].sum()
        found[length] = AtLength(
            [
                ReplySteps(reply.conversation, reply.turn, reply.tokens, own)
                for reply, own in zip(replies, steps.tolist(), strict=True)
            ],
            float(shares[0] * with_draft[0] + (1 - shares[0]) * with_draft[1]) if length else 0.0,
            tuple((shares @ passed[0]).tolist()),
        )
    return found


def _band(streaks: np.ndarray) -> np.ndarray:
    return np.asarray(np.searchsorted(_BANDS, streaks, side="right") - 1)


def _counts(replies: Sequence[ReplyDrafts], longest: int) -> tuple[Array, Array, float, list[float]]:
    """Tokens verified and missed, by reply, band and position. Then the power of the length, by which the
    verified are weighed. Then the share with a draft: of steps that begin a streak, and of the rest.
    """
    length, accepted, drafted = (
        np.fromiter(chain.from_iterable(getattr(reply, name) for reply in replies), int)
        for name in ("lengths", "accepted", "drafted")
    )
    reply = np.repeat(np.arange(len(replies)), [len(each.lengths) for each in replies])
    begins = np.roll(accepted < length, 1) | (np.diff(reply, prepend=-1) > 0)
    before = np.cumsum(accepted) - accepted
    streak = before - np.maximum.accumulate(before * begins)

    step, position = np.nonzero(np.arange(longest) < np.minimum(accepted + 1, length)[:, None])
    shape = len(replies), len(_BANDS), longest
    cell = np.ravel_multi_index((reply[step], _band(streak[step] + position), position), shape)
    is_missed = position == accepted[step]
    power, usual = _power_of_length(cell % (len(_BANDS) * longest), np.log(length[step]), is_missed)
    verified, missed = (
        np.bincount(cell, each, np.prod(shape)).reshape(shape).astype(float)
        for each in (length[step] ** (power * (1 - usual)), is_missed)
    )
    return (
        verified,
        missed,
        power,
        [float(drafted[kind].mean()) if kind.any() else 1.0 for kind in (begins, ~begins)],
    )


def _power_of_length(cell: np.ndarray, log_length: Array, is_missed: np.ndarray) -> tuple[float, Array]:
    """From tokens that are alike in band and position. With it, the share of each one's like that missed."""

    def mean_of_alike(values: np.ndarray) -> Array:
        return np.asarray(np.bincount(cell, values)[cell] / np.bincount(cell)[cell])

    apart, usual = log_length - mean_of_alike(log_length), mean_of_alike(is_missed)
    return float(apart @ is_missed / (apart**2 @ (usual * (1 - usual)) + _PRIOR_POWER**-2)), usual


def _chances_to_miss(verified: Array, missed: Array) -> Array:
    """By set of replies, band and position."""
    overall = (missed.sum(axis=(1, 2)) + 0.5) / (verified.sum(axis=(1, 2)) + 1)
    in_bands, at_positions = missed.sum(axis=2), missed.sum(axis=1)
    by_position = np.ones_like(at_positions)
    for _ in range(_ROUNDS):
        by_band = _factors(in_bands, np.einsum("sbp,sp->sb", verified, by_position), overall, _BAND_PRIOR)
        by_position = _factors(
            at_positions, np.einsum("sbp,sb->sp", verified, by_band), overall**0, _POSITION_PRIOR
        )
    expected = np.clip(by_band[:, :, None] * by_position[:, None], 1e-4, 1)
    return np.asarray((missed + _OWN_MISSES) / (verified + _OWN_MISSES / expected))


def _factors(missed: Array, chances: Array, first_guess: Array, prior: float) -> Array:
    factors = [first_guess]
    for own_missed, own_chances in zip(missed.T, chances.T, strict=True):
        factors.append((own_missed + prior) / (own_chances + prior / factors[-1]))
    return np.transpose(factors[1:])


def _mean_reply(going_on: Array, reply_tokens: Array) -> tuple[Array, Array]:
    """Its steps by their place in a streak, and for each place the chance to get past each position.

    It can end at any token, so what is drafted past its end is lost. The last place stands for the rest.
    """
    length = going_on.shape[2]
    if not length:
        return reply_tokens[:, None], going_on[:, :1]
    positions = np.arange(length)
    streaks = np.arange(0, _BANDS[-1] + length, length)[:, None] + positions
    passed = np.cumprod(going_on[:, _band(streaks), positions], axis=2)
    unfinished = (1 - 1 / reply_tokens)[:, None, None] ** np.arange(1, length + 2)
    to_miss = (-np.diff(passed, axis=2, prepend=1) * unfinished[..., :-1]).sum(axis=2)
    to_next = passed[..., -1] * unfinished[..., -1]
    visits = np.cumprod(np.column_stack([reply_tokens**0, to_next[:, :-1]]), axis=1)
    visits[:, -1] /= 1 - to_next[:, -1]
    return visits / (1 - (visits * to_miss).sum(axis=1, keepdims=True)), np.asarray(passed)
