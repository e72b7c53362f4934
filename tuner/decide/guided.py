"""The acceptance-guided choice of the next launch."""

from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np
from scipy.special import ndtr

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.observation import Observation
from spectune.decide.priors import Array
from spectune.decide.search_state import Prospect, SearchState
from spectune.decide.speed_model import DRAWS, draw_log_speedups, log_speedup
from spectune.search_spaces.methods import drafting_style

#: The expected gain in speed that pays for a drafter's second launch.
WORTH_A_LAUNCH = 0.0025
#: Each further launch must promise this much more, or a plateau would be walked from end to end.
PRICE_GROWTH = 1.35
#: From this factor for each further token, a step's cost may hide a jump between two launches.
STEEP_CLIMB = 1.1
#: The model's curves underrate a jump, so there the leader's neighbours need only this share of the price.
BESIDE_DISCOUNT = 0.25
#: With noisy scores a launch must also promise this share of their error.
PRICE_OF_ERROR = 0.12
#: Every trial gets the same prompts, so only this share of a score's error separates two launches.
UNPAIRED_SHARE = 0.4
#: A launch that was cut short got to a few prompts only, and they may all have been hard.
PRUNED_ERROR = 0.12
#: A launch beside others adds no waiting, so it needs to promise less.
IDLE_SLOT_DISCOUNT = 0.5
#: A first launch aims at the best length for a drafter this good, since only a good one can win.
HOPEFUL_QUANTILE = 0.9


def propose(state: SearchState, seed: int) -> Candidate | None:
    """Each drafter once, then the most expected gain, then the leader's variants."""
    prospects = state.prospects
    baseline = next((o for o in reversed(state.launches_of(None)) if o.status == "complete"), None)
    if any(prospect.open for prospect in prospects) and (candidate := _next_length(state, baseline, seed)):
        return candidate
    if baseline is None or any(prospect.in_flight for prospect in prospects):
        return None
    return _next_variant(state, prospects, baseline)


def _next_length(state: SearchState, baseline: Observation | None, seed: int) -> Candidate | None:
    prospects = state.prospects
    baseline_score = (baseline and baseline.score) or _stand_in_baseline(state)
    paired = list(map(_paired, state.observations))
    draws = draw_log_speedups([prospect.drafter for prospect in prospects], paired, baseline_score, seed)
    # Block drafters cannot be swept, so they wait for what the others show of the target's costs.
    for prospect in sorted(prospects, key=lambda each: drafting_style(each.drafter) == "block"):
        if prospect.open and not prospect.measured and not prospect.in_flight:
            return max(prospect.open, key=lambda candidate: np.quantile(draws[candidate], HOPEFUL_QUANTILE))
    return _most_gain(state, prospects, draws, baseline_score) if baseline else None


def _paired(seen: Observation) -> Observation:
    if seen.status == "pruned":
        return replace(seen, score_error=max(seen.score_error, PRUNED_ERROR))
    return replace(seen, score_error=UNPAIRED_SHARE * seen.score_error)


def _stand_in_baseline(state: SearchState) -> float:
    """A scale for scores while the baseline is in flight, or when its goodput is zero."""
    return median([o.score for o in state.observations if o.measured and o.score] or [1.0]) / 1.5


def _most_gain(
    state: SearchState, prospects: list[Prospect], draws: dict[Candidate, Array], baseline_score: float
) -> Candidate | None:
    required = [o for o in state.observations if o.candidate in (BASELINE, *state.required)]
    finished = {
        o.candidate: draws.get(o.candidate, np.full(DRAWS, log_speedup(o, baseline_score)))
        for o in (*required, *(o for prospect in prospects for o in _contenders(prospect)))
        if o.measured and o.status == "complete"
    }
    leader = max(finished, key=lambda candidate: finished[candidate].mean(), default=BASELINE)
    pending = [draws[candidate] for candidate in state.in_flight if candidate in draws]
    to_beat = np.max([finished.get(leader, np.zeros(DRAWS)), *pending], axis=0)

    # A launch that can win is measured to the end, so those that were cut short do not tell its error.
    error = min((o.score_error for prospect in prospects for o in _contenders(prospect)), default=0.0)
    surplus = {}
    # A drafter waits for its first launch, which may fail, before it gets a second.
    for prospect in (prospect for prospect in prospects if prospect.measured):
        price = max(WORTH_A_LAUNCH * (IDLE_SLOT_DISCOUNT if pending else 1), PRICE_OF_ERROR * error)
        growth = PRICE_GROWTH ** (len(prospect.measured) + len(prospect.in_flight) - 1)
        may_jump = prospect.drafter.key == leader.drafter_key and _climbs_steeply(prospect)
        for candidate in prospect.open:
            is_beside = may_jump and abs(candidate.length - leader.length) == 1
            gain = _expected_gain(draws[candidate] - to_beat, error)
            surplus[candidate] = gain - price * (BESIDE_DISCOUNT if is_beside else growth)
    return max((c for c in surplus if surplus[c] > 0), key=surplus.__getitem__, default=None)


def _climbs_steeply(prospect: Prospect) -> bool:
    """Whether the cost of a step does, from some launched length to the next."""
    costs = {o.candidate.length: o.tokens_per_step / o.score for o in prospect.measured if o.score}
    return any(costs[b] > costs[a] * STEEP_CLIMB ** (b - a) for a, b in pairwise(sorted(costs)))


def _expected_gain(gains: Array, error: float) -> float:
    """A gain counts as often as it would be seen, and a loss as often as noise would make it look a gain."""
    looks_better = ndtr(gains / (UNPAIRED_SHARE * error)) if error else gains > 0
    return float(np.mean(gains * looks_better))


def _contenders(prospect: Prospect) -> list[Observation]:
    """Launches that can win. One at a length outside today's space only teaches."""
    return [
        o
        for o in prospect.measured
        if o.status == "complete" and o.candidate.length in prospect.drafter.lengths
    ]


def _next_variant(state: SearchState, prospects: list[Prospect], baseline: Observation) -> Candidate | None:
    results = [
        (o.score or 0, o.candidate.length, prospect) for prospect in prospects for o in _contenders(prospect)
    ]
    if not results:
        return None
    score, length, prospect = max(results, key=lambda result: result[0])
    if score <= (baseline.score or 0):
        return None
    variants = (
        Candidate(prospect.drafter.with_options(changes), length) for changes in prospect.origin.variants
    )
    return next(filter(state.is_new, variants), None)
