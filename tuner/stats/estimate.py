"""Ratios of sums, with the error that comes from which conversations were sent."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

from spectune.core.interval import Interval


def t_quantile(degrees: float, level: float) -> float:
    """How many standard errors a two-sided interval reaches either way."""
    return float(stdtrit(degrees, (1 + level) / 2))


@dataclass(frozen=True)
class Estimate:
    """The logarithm of a ratio, with what each conversation adds to its error."""

    log_value: float
    influence: Mapping[int, float]

    @property
    def value(self) -> float:
        return math.exp(self.log_value)

    @property
    def error(self) -> float:
        """The relative standard error."""
        return math.hypot(*self.influence.values())

    @property
    def degrees(self) -> float:
        """Degrees of freedom: fewer than the conversations where a few of them make most of the error."""
        most = len(self.influence) - 1
        fourth_powers = sum(part**4 for part in self.influence.values())
        return max(1.0, min(most, 3 * self.error**4 / fourth_powers if fourth_powers else most))

    def margin(self, level: float) -> float:
        return t_quantile(self.degrees, level) * self.error

    def interval(self, level: float, other_margin: float = 0.0) -> Interval:
        """`other_margin` is that of an independent error, at the same level."""
        # Kept finite for result.json: one degree of freedom can give a margin in the hundreds.
        reach = math.exp(min(math.hypot(self.margin(level), other_margin), 10))
        return Interval(self.value, self.value / reach, self.value * reach)


def ratio_of_sums(terms: Sequence[tuple[int, float, float]]) -> Estimate:
    """Each term is a conversation, and what it adds to the numerator and to the denominator."""
    above, below = sum(term[1] for term in terms), sum(term[2] for term in terms)
    count = len({term[0] for term in terms})
    unbiased = math.sqrt(count / max(count - 1, 1))
    influence: defaultdict[int, float] = defaultdict(float)
    for conversation, own_above, own_below in terms:
        influence[conversation] += unbiased * (own_above / above - own_below / below)
    return Estimate(math.log(above / below), influence)


def combine(weighted: Sequence[tuple[float, Estimate]]) -> Estimate:
    """A weighted sum. Errors from one conversation cancel or add, which is what pairs two launches."""
    if len(weighted) == 1 and weighted[0][0] == 1:
        return weighted[0][1]
    influence: defaultdict[int, float] = defaultdict(float)
    for weight, estimate in weighted:
        for conversation, part in estimate.influence.items():
            influence[conversation] += weight * part
    return Estimate(sum(weight * estimate.log_value for weight, estimate in weighted), influence)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    return combine([(1 / len(estimates), estimate) for estimate in estimates])
