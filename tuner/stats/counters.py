"""Arithmetic on vLLM's counters, and the acceptance figures that follow from them."""

from collections.abc import Iterable
from dataclasses import fields
from itertools import zip_longest

from spectune.core.measurement import Counters


def add(first: Counters, second: Counters, sign: int = 1) -> Counters:
    positions = zip_longest(first.accepted_per_position, second.accepted_per_position, fillvalue=0)
    names = (field.name for field in fields(Counters) if field.name != "accepted_per_position")
    return Counters(
        accepted_per_position=tuple(a + sign * b for a, b in positions),
        **{name: getattr(first, name) + sign * getattr(second, name) for name in names},
    )


def total(counters: Iterable[Counters]) -> Counters:
    result = Counters()
    for part in counters:
        result = add(result, part)
    return result


def acceptance_per_position(counters: Counters) -> tuple[float, ...]:
    return tuple(count / counters.drafts for count in counters.accepted_per_position if counters.drafts)


def drafted_share(counters: Counters) -> float:
    """The share of decode steps that had a draft."""
    return counters.drafts / max(decode_steps(counters), 1)


def decode_steps(counters: Counters) -> int:
    # vLLM counts acceptance before it cuts a reply at its end, so the difference can fall below the drafts.
    return max(counters.drafts, counters.generated - counters.accepted - counters.requests)
