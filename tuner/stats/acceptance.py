"""Tokens per step, pooled over the loads and bursts of one candidate."""

from collections import Counter
from collections.abc import Mapping, Sequence

from spectune.core.measurement import Measurement, ReplySteps
from spectune.profiles.profile import Load
from spectune.stats.estimate import Estimate, combine, ratio_of_sums

#: Tokens per step, for each load that may borrow them from other replies.
Pooled = Mapping[Load, Estimate]

#: From this many shared requests, two sets of replies are compared on those alone.
FEWEST_SHARED = 5
_HARMLESS_DIFFERENCE = 0.02
_DIFFERENCE_LEVEL = 0.99


def tokens_per_step(replies: Sequence[ReplySteps]) -> Estimate | None:
    """A request that was replayed counts once. None if no reply took a step."""
    copies = Counter((reply.conversation, reply.turn) for reply in replies)
    terms = [
        (reply.conversation, reply.tokens / (n := copies[reply.conversation, reply.turn]), reply.steps / n)
        for reply in replies
        if reply.steps and reply.tokens
    ]
    return ratio_of_sums(terms) if terms else None


def _clearly_differ(first: Sequence[ReplySteps], second: Sequence[ReplySteps]) -> bool:
    shared = {(r.conversation, r.turn) for r in first} & {(r.conversation, r.turn) for r in second}
    if len(shared) >= FEWEST_SHARED:
        first, second = ([r for r in side if (r.conversation, r.turn) in shared] for side in (first, second))
    own, other = tokens_per_step(first), tokens_per_step(second)
    if own is None or other is None:
        return False
    difference = combine([(1, own), (-1, other)])
    return abs(difference.log_value) > _HARMLESS_DIFFERENCE + difference.margin(_DIFFERENCE_LEVEL)


def _by_load(measurements: Sequence[Measurement]) -> dict[Load | None, list[ReplySteps]]:
    """Bursts are under None."""
    replies: dict[Load | None, list[ReplySteps]] = {None: []}
    for measurement in measurements:
        replies[None] += measurement.burst.acceptance
        for run in measurement.runs:
            replies.setdefault(run.load, []).extend(run.acceptance)
    return replies


def loads_apart(measurements: Sequence[Measurement]) -> list[Load]:
    """Loads whose acceptance is not that of the other replies. That is a fault, but some servers have it."""
    replies = _by_load(measurements)
    return [
        load
        for load, own in replies.items()
        if load and _clearly_differ(own, [r for other in replies if other != load for r in replies[other]])
    ]


def pool(measurements: Sequence[Measurement]) -> Pooled:
    """Of launches of one candidate."""
    replies, apart = _by_load(measurements), loads_apart(measurements)
    together = tokens_per_step([r for load, own in replies.items() if load not in apart for r in own])
    loads = [load for load, own in replies.items() if load and own and load not in apart]
    return dict.fromkeys(loads, together) if together else {}
