"""Whether a candidate's replies are ones that the target would have written.

Text cannot be compared: rounding at near-ties changes even the baseline's. So the target scores both sides'
replies, and a candidate's must be about as likely as the baseline's.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from scipy.special import bdtrc

from spectune.core.measurement import ReplyScore, Sample
from spectune.stats.counts import chance_of_at_least

# Before any reply is seen: about 1 token in 200 may be wild, and most models rarely loop or break a call.
_WILD_PRIOR = (1.0, 200.0)
_FAULT_PRIOR = (0.3, 3.0)
_WILD_CHANCE = 1e-4
_FAULT_CHANCE = 1e-3
_FLIP_CHANCE = 4e-3
_STANDARD_ERRORS = 4


def wrong_output(scores: Sequence[ReplyScore], baseline: Sequence[ReplyScore]) -> str | None:
    """What is wrong with the scored replies, if anything is."""
    for sampled in (False, True):
        own, known = ([s for s in side if (s.temperature > 0) == sampled] for side in (scores, baseline))
        if own and known and (fault := _unlikely_replies(own, known) or _wild_tokens(own, known)):
            return f"{'sampled' if sampled else 'greedy'} {fault}"
    return _damaged_target(scores, baseline)


def _tokens(scores: Sequence[ReplyScore]) -> int:
    return sum(score.tokens for score in scores)


def _mean_gap(scores: Sequence[ReplyScore]) -> float:
    return fmean([score.mean_gap for score in scores], [score.tokens for score in scores])


def _unlikely_replies(scores: Sequence[ReplyScore], baseline: Sequence[ReplyScore]) -> str | None:
    own, known = _mean_gap(scores), _mean_gap(baseline)
    temperature = max(score.temperature for score in scores)
    # The spread is the baseline's: corrupt replies vary so much that their own would excuse them.
    spread = max(stdev(score.mean_gap for score in baseline) if len(baseline) > 1 else 0, 0.5 * known)
    between_replies = spread * math.sqrt(1 / len(scores) + 1 / len(baseline))
    between_tokens = (0.2 + temperature) * math.sqrt(1 / _tokens(scores) + 1 / _tokens(baseline))
    if own - known <= 0.05 + 0.4 * temperature + _STANDARD_ERRORS * max(between_replies, between_tokens):
        return None
    return f"replies fall {own:.2f} nats a token below the top choice, against the baseline's {known:.2f}"


def _wild_tokens(scores: Sequence[ReplyScore], baseline: Sequence[ReplyScore]) -> str | None:
    own, known = (sum(score.wild_tokens for score in side) for side in (scores, baseline))
    # Wild tokens come in runs, which the count's model ignores, so their rate must be well up too.
    if own / _tokens(scores) <= 0.005 + 3 * known / _tokens(baseline):
        return None
    if chance_of_at_least(own, _tokens(scores), known, _tokens(baseline), _WILD_PRIOR) > _WILD_CHANCE:
        return None
    return (
        f"replies hold {own} tokens in {_tokens(scores)} that the target would not have chosen, "
        f"against the baseline's {known} in {_tokens(baseline)}"
    )


def _damaged_target(scores: Sequence[ReplyScore], baseline: Sequence[ReplyScore]) -> str | None:
    """A damaged target agrees with its own replies, but reads the same prompts differently."""
    known = {(score.conversation, score.turn): score.prompt_logprob for score in baseline}
    pairs = [(s.prompt_logprob, known[key]) for s in scores if (key := (s.conversation, s.turn)) in known]
    if not pairs:
        return None
    shift = fmean(abs(own - usual) for own, usual in pairs)
    if shift <= max(0.3, -0.1 * fmean(usual for _, usual in pairs)):
        return None
    return f"the target itself is changed: it scores the same prompts {shift:.2f} nats a token differently"


def looping(samples: Sequence[Sample], baseline: Sequence[Sample]) -> str | None:
    own, known = ([s.looping for s in side if s.looping is not None] for side in (samples, baseline))
    if chance_of_at_least(sum(own), len(own), sum(known), len(known), _FAULT_PRIOR) > _FAULT_CHANCE:
        return None
    return (
        f"{sum(own)} of {len(own)} replies end in a loop, against the baseline's {sum(known)} of {len(known)}"
    )


def broken_structure(samples: Sequence[Sample], baseline: Sequence[Sample]) -> str | None:
    known = {(s.conversation, s.turn): s.well_formed for s in baseline if s.well_formed is not None}
    own = {(s.conversation, s.turn): s.well_formed for s in samples if s.well_formed is not None}
    shared = own.keys() & known.keys()
    broken = sum(known[key] and not own[key] for key in shared)
    mended = sum(own[key] and not known[key] for key in shared)
    own_faults, known_faults = (sum(not side[key] for key in shared) for side in (own, known))
    more_faults = chance_of_at_least(own_faults, len(shared), known_faults, len(shared), _FAULT_PRIOR)
    # Where many requests rightly get no call, totals hide a fault. Chance would flip as many each way.
    one_sided = bdtrc(broken - 1, broken + mended, 0.5) if broken else 1.0
    if more_faults > _FAULT_CHANCE and one_sided > _FLIP_CHANCE:
        return None
    return f"{broken} of {len(shared)} tool calls or JSON replies are broken where the baseline's were right"
