"""The jumps in the cost of verifying that sweeps show. They are the target's, so all drafters meet them."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import median

import numpy as np

from spectune.decide import priors
from spectune.decide.observation import Observation
from spectune.decide.priors import Array, Style

#: A drafter that drafts in this share of its steps shows a jump no larger than the noise of its timing.
_FAINT_SHARE = 0.15


@dataclass(frozen=True)
class SweptCosts:
    style: Style
    #: One for each length, shortest first.
    trials: tuple[Observation, ...]
    baseline_score: float

    @property
    def drafted_share(self) -> float:
        return median(trial.drafted_share for trial in self.trials)


def with_jumps(log_costs: Array, lengths: list[int], share: float, sweeps: tuple[SweptCosts, ...]) -> Array:
    """A drafter's prior costs, each target curve corrected by what it fails to explain in the sweeps."""
    if not sweeps:
        return log_costs
    shown = sum(sweep.drafted_share * _unexplained(sweep, tuple(lengths)) for sweep in sweeps)
    jumps = shown / (_FAINT_SHARE**2 + sum(sweep.drafted_share**2 for sweep in sweeps))
    return np.asarray(np.log(np.maximum(np.exp(log_costs) + share * jumps, 0.8)))


@lru_cache(maxsize=32)
def _unexplained(sweep: SweptCosts, lengths: tuple[int, ...]) -> Array:
    """In baseline steps, by target curve and length. Beyond the sweep it stays as at the nearest length."""
    swept = tuple(trial.candidate.length for trial in sweep.trials)
    costs = np.array(
        [trial.tokens_per_step * sweep.baseline_score / (trial.score or 1) for trial in sweep.trials]
    )
    misses = np.log(costs) - priors.log_step_costs(sweep.style, swept, sweep.drafted_share)
    # What is missed at all lengths alike may be the luck of that one launch.
    misses -= misses.mean(axis=2, keepdims=True)
    closest = misses[np.arange(len(misses)), (misses**2).sum(axis=2).argmin(axis=1)]
    nearest = np.array([np.interp(lengths, swept, unit) for unit in np.eye(len(swept))])
    return np.asarray((costs * (1 - np.exp(-closest)))[:, None, :] @ nearest)
