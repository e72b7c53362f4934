"""Whether a candidate's replies are ones that the target would have written.

Text cannot be compared: rounding at near-ties changes even the baseline's. So the target scores both sides'
replies. A candidate's must be as likely as its sampling leads one to expect, and as the baseline's are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import bdtrc

from spectune.core.measurement import ReplyScore, Sample
from spectune.stats.counts import chance_of_at_least
from spectune.stats.token_odds import MISFITS

# Before any reply is seen: about 1 token in 200 may be wild, and most models rarely loop or break a call.
_WILD_PRIOR = (1.0, 200.0)
_FAULT_PRIOR = (0.3, 3.0)
_WILD_CHANCE = 1e-4
_FAULT_CHANCE = 1e-3
_FLIP_CHANCE = 4e-3
_STANDARD_ERRORS = 4
_MOST_MISFIT = 10.0

Scores = Sequence[ReplyScore]


class Wrong(NamedTuple):
    #: What was seen, and on which traffic.
    words: str
    #: The reply that shows it best.
    reply: ReplyScore


def wrong_output(scores: Scores, baseline: Scores) -> Wrong | None:
    return next(_faults(scores, baseline), None)


def spoiled_reference(baseline: Scores) -> str | None:
    """A baseline that writes nonsense would excuse a candidate that does."""
    for traffic, own in _by_traffic(baseline).items():
        if wrong := _wild_tokens(own, ()):
            return f"even without speculation, in {traffic}, {wrong.words}"
    return None


def _by_traffic(scores: Scores) -> dict[str, list[ReplyScore]]:
    groups = defaultdict(list)
    for score in scores:
        groups[_traffic(score)].append(score)
    return groups


def _faults(scores: Scores, baseline: Scores) -> Iterator[Wrong]:
    # How far a grammar forces a reply from the top choice depends on the request.
    shared = {(s.conversation, s.turn) for s in scores} & {(s.conversation, s.turn) for s in baseline}
    groups, known = (
        _by_traffic([s for s in side if not s.is_constrained or (s.conversation, s.turn) in shared])
        for side in (scores, baseline)
    )
    for test in (_wild_tokens, _forbidden_tokens, _unlikely_replies, _wrong_sampling):
        for traffic, own in groups.items():
            if wrong := test(own, known.get(traffic, ())):
                yield Wrong(f"in {traffic}, {wrong.words}", wrong.reply)
    yield from _damaged_target(scores, baseline)


def _traffic(score: ReplyScore) -> str:
    """Replies that share these words are judged together."""
    media = " with media" if score.has_media else ""
    if score.source == "band" and not media:
        return f"a greedy reply to a prompt of {score.prompt_tokens:,} tokens"
    if score.source == "greedy probe":
        return "greedy replies to spectune's own prompts"
    if score.source == "probe" and score.temperature:
        return f"replies sampled at temperature {score.temperature:g}"
    if score.source == "probe":
        return "greedy replies that shared a batch with sampled ones"
    constrained = " under a penalty or grammar" if score.is_constrained else ""
    return f"{'sampled' if score.temperature else 'greedy'} replies{constrained} to your prompts{media}"


def _tokens(scores: Scores) -> int:
    return sum(score.tokens for score in scores)


def _mean_gap(scores: Scores) -> float:
    return fmean([score.mean_gap for score in scores], [score.tokens for score in scores])


def _forbidden_tokens(scores: Scores, baseline: Scores) -> Wrong | None:
    """No rounding explains one. Only a logits processor can, and the baseline then has them too."""
    own, known = (sum(score.forbidden_tokens for score in side) for side in (scores, baseline))
    if own / _tokens(scores) <= (10 * known / _tokens(baseline) if known else 0):
        return None
    words = f"{own} of {_tokens(scores)} tokens got through that the target's own odds rule out"
    return Wrong(words, max(scores, key=lambda score: score.forbidden_tokens))


def _wrong_sampling(scores: Scores, baseline: Scores) -> Wrong | None:
    own, known = ([score for score in side if score.misfits] for side in (scores, baseline))
    for position, (_, factor) in enumerate(MISFITS if own else ()):
        misfit, usual = (sum(score.misfits[position] for score in side) for side in (own, known))
        # What the baseline shows too is the deployment's own doing.
        if misfit > _MOST_MISFIT + (2 * usual * _tokens(own) / _tokens(known) if usual > 0 else 0):
            words = (
                "unlikely tokens came far more often than the temperature allows"
                if factor > 1
                else "the likeliest token came far more often than the temperature allows"
            )
            worst = max(own, key=lambda score: score.misfits[position])
            return Wrong(f"{words} ({_tokens(own)} tokens were checked)", worst)
    return None


def _unlikely_replies(scores: Scores, baseline: Scores) -> Wrong | None:
    # Freely sampled replies differ widely by chance, and each token's own odds say more.
    if not baseline or all(score.misfits and score.temperature <= 1 for score in scores):
        return None
    own, known = _mean_gap(scores), _mean_gap(baseline)
    temperature = max(score.temperature for score in scores)
    # The spread is the baseline's: corrupt replies vary so much that their own would excuse them.
    spread = max(stdev(score.mean_gap for score in baseline) if len(baseline) > 1 else 0, 0.5 * known)
    between_replies = spread * math.sqrt(1 / len(scores) + 1 / len(baseline))
    between_tokens = (0.2 + temperature) * math.sqrt(1 / _tokens(scores) + 1 / _tokens(baseline))
    if own - known <= 0.05 + 0.4 * temperature + _STANDARD_ERRORS * max(between_replies, between_tokens):
        return None
    words = (
        f"tokens were on average {own:.2f} below the target's top choice in log-probability, "
        f"against {known:.2f} without speculation"
    )
    return Wrong(words, max(scores, key=lambda score: score.mean_gap))


def _wild_tokens(scores: Scores, baseline: Scores) -> Wrong | None:
    if not baseline and scores[0].is_constrained:
        return None
    own, known = (sum(score.wild_tokens for score in side) for side in (scores, baseline))
    # Wild tokens come in runs, which the count's model ignores, so their rate must be well up too.
    if own / _tokens(scores) <= 0.005 + 3 * known / (_tokens(baseline) or 1):
        return None
    if chance_of_at_least(own, _tokens(scores), known, _tokens(baseline), _WILD_PRIOR) > _WILD_CHANCE:
        return None
    usual = f", against {known} of {_tokens(baseline)} without speculation" if baseline else ""
    words = f"{own} of {_tokens(scores)} tokens are ones that the target would not have written{usual}"
    return Wrong(words, max(scores, key=lambda score: score.wild_tokens))


def _damaged_target(scores: Scores, baseline: Scores) -> Iterator[Wrong]:
    """A damaged target agrees with its own replies, but reads the same prompts differently."""
    known = {(s.conversation, s.turn, s.prompt_tokens): s.prompt_logprob for s in baseline}
    shifts: defaultdict[str, dict[ReplyScore, float]] = defaultdict(dict)
    for score in scores:
        usual = known.get((score.conversation, score.turn, score.prompt_tokens))
        if score.prompt_logprob is not None and usual is not None:
            prompts = f"a prompt of {score.prompt_tokens:,} tokens" if score.source == "band" else "prompts"
            shifts[prompts][score] = abs(score.prompt_logprob - usual)
    for prompts, own in shifts.items():
        if (shift := fmean(own.values())) > 0.3:
            words = f"the target itself is changed: its log-probabilities for {prompts} moved by {shift:.2f}"
            yield Wrong(words, max(own, key=own.__getitem__))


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
