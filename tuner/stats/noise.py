"""The noise between launches, as measured, and the intervals that follow from it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.special import chdtri

from spectune.stats.estimate import Estimate, t_quantile

#: The most pairs of launches that one run makes.
MOST_PAIRS = 8
#: An interval is looked at after every pair. At this level each, all eight hold in 95% of studies.
_LEVEL_OF_A_LOOK = 0.99
_FEWEST_TO_SCATTER = 3


@dataclass(frozen=True)
class Noise:
    """The relative standard deviation of the ratio between two launches."""

    deviation: float
    degrees: int

    def margin(self, level: float, pairs: int = 1) -> float:
        return t_quantile(self.degrees, level) * self.deviation / math.sqrt(pairs)


def _scatter(groups: Iterable[Sequence[float]], scale: float) -> Noise | None:
    squares, degrees = 0.0, 0
    for values in filter(None, groups):
        mean = sum(values) / len(values)
        squares += sum((value - mean) ** 2 for value in values)
        degrees += len(values) - 1
    return Noise(scale * math.sqrt(squares / degrees), degrees) if degrees else None


def _own_scatter(gains: Sequence[Estimate]) -> Noise | None:
    return _scatter([[gain.log_value for gain in gains]], 1) if len(gains) >= _FEWEST_TO_SCATTER else None


def noise_of_repeats(log_paces: Iterable[Sequence[float]]) -> Noise | None:
    """From each config's separate launches. None until some config has had two."""
    return _scatter(log_paces, math.sqrt(2))


def level_after(pairs: int) -> float:
    """Running the command again allows more looks, so they grow stricter."""
    return 1 - (1 - _LEVEL_OF_A_LOOK) * min(1.0, MOST_PAIRS / pairs) ** 2


def noise_of_pairs(gains: Sequence[Estimate], repeats: Noise) -> Noise:
    """Repeats also hold the drift and the differences between GPUs that a pair cancels.

    The pairs' own scatter is free of those, but has fewer degrees of freedom. So the tighter one counts.
    """
    own = _own_scatter(gains)
    if own is None:
        return repeats
    # Pairs that scatter this much more have a noise that the repeats do not show.
    if own.deviation > 2 * math.hypot(repeats.deviation, max(gain.error for gain in gains)):
        return own
    return min(repeats, own, key=lambda noise: noise.margin(_LEVEL_OF_A_LOOK))


def least_margin(gains: Sequence[Estimate], repeats: Noise, pairs: int) -> float:
    """The narrowest that the noise's margin could plausibly be after this many pairs."""
    # After a pair or two the noise may be overrated many times over.
    own = _own_scatter(gains)
    if own is None:
        return 0.0
    lowest = min(
        each.deviation * math.sqrt(each.degrees / chdtri(each.degrees, 0.2)) for each in (own, repeats)
    )
    return Noise(lowest, 2 * pairs).margin(level_after(pairs), pairs)
