"""Ordering the search's launches."""

from collections.abc import Iterable
from functools import cmp_to_key, partial

from spectune.core.goal import Goal
from spectune.decide.judging import Judged
from spectune.stats.limits import copes, limit_factor
from spectune.stats.speed import Estimate, gain, paired_gain


def gain_over(own: Judged, other: Judged, goal: Goal) -> Estimate:
    # Two drafters rise and fall together from prompt to prompt, so prompts that only one saw add noise.
    # The baseline hardly varies, so against it every prompt helps.
    both_speculate = own.candidate.drafter and other.candidate.drafter
    return (paired_gain if both_speculate else gain)(own.runs, other.runs, goal)


def _advantage(own: Judged, other: Judged, goal: Goal) -> int:
    if copes(own.runs, goal) != copes(other.runs, goal):
        return 1 if copes(own.runs, goal) else -1
    ratio = gain_over(own, other, goal).value * limit_factor(own.runs, goal) / limit_factor(other.runs, goal)
    return (ratio > 1) - (ratio < 1)


def ranked(launches: Iterable[Judged], goal: Goal) -> list[Judged]:
    """The usable launches, best first. Those within the latency limits come before the rest."""
    usable = [launch for launch in launches if launch.usable]
    return sorted(usable, key=cmp_to_key(partial(_advantage, goal=goal)), reverse=True)
