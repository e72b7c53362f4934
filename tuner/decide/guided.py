"""The acceptance-guided choice of the next launch."""

from dataclasses import replace
from statistics import median

import numpy as np
from scipy.special import ndtr

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.ledger import Lane, Ledger
from spectune.decide.observation import Observation
from spectune.decide.priors import Array
from spectune.decide.speed_model import DRAWS, draw_log_speedups, log_speedup

#: The expected gain in speed that pays for a drafter's second launch.
WORTH_A_LAUNCH = 0.0025
#: Each further launch must promise this much more, or a plateau would be walked from end to end.
PRICE_GROWTH = 1.35
#: With noisy scores a launch must also promise this share of their error.
PRICE_OF_ERROR = 0.12
#: Every trial gets the same prompts, so only this share of a score's error separates two launches.
UNPAIRED_SHARE = 0.4
#: A launch beside others adds no waiting, so it needs to promise less.
IDLE_SLOT_DISCOUNT = 0.5
#: A first launch aims at the best length for a drafter this good, since only a good one can win.
HOPEFUL_QUANTILE = 0.9


def propose(ledger: Ledger, seed: int) -> Candidate | None:
    """Each drafter once, then the most expected gain, then the leader's variants."""
    lanes = ledger.lanes()
    baseline = next((o for o in reversed(ledger.launches_of(None)) if o.status == "complete"), None)
    baseline_score = (baseline and baseline.score) or _stand_in_baseline(ledger)
    paired = [replace(o, score_error=UNPAIRED_SHARE * o.score_error) for o in ledger.observations]
    draws = draw_log_speedups([lane.drafter for lane in lanes], paired, baseline_score, seed)
    for lane in lanes:
        if lane.open and not lane.measured and not lane.in_flight:
            return max(lane.open, key=lambda candidate: np.quantile(draws[candidate], HOPEFUL_QUANTILE))
    if baseline is None:
        return None
    if candidate := _most_gain(ledger, lanes, draws, baseline_score):
        return candidate
    if any(lane.in_flight for lane in lanes):
        return None
    return _next_variant(ledger, lanes, baseline)


def _stand_in_baseline(ledger: Ledger) -> float:
    """A scale for scores while the baseline is in flight, or when its goodput is zero."""
    return median([o.score for o in ledger.observations if o.measured and o.score] or [1.0]) / 1.5


def _most_gain(
    ledger: Ledger, lanes: list[Lane], draws: dict[Candidate, Array], baseline_score: float
) -> Candidate | None:
    required = [o for o in ledger.observations if o.candidate in (BASELINE, *ledger.required)]
    finished = [
        draws.get(o.candidate, np.full(DRAWS, log_speedup(o, baseline_score)))
        for o in (*required, *(o for lane in lanes for o in _contenders(lane)))
        if o.measured and o.status == "complete"
    ]
    leader = max(finished, key=lambda speeds: speeds.mean(), default=np.zeros(DRAWS))
    pending = [draws[candidate] for candidate in ledger.in_flight if candidate in draws]
    to_beat = np.max([leader, *pending], axis=0)

    surplus = {}
    # A drafter waits for its first launch, which may fail, before it gets a second.
    for lane in (lane for lane in lanes if lane.measured):
        error = min(o.score_error for o in lane.measured)
        price = max(WORTH_A_LAUNCH * (IDLE_SLOT_DISCOUNT if pending else 1), PRICE_OF_ERROR * error)
        price *= PRICE_GROWTH ** (len(lane.measured) + len(lane.in_flight) - 1)
        for candidate in lane.open:
            surplus[candidate] = _expected_gain(draws[candidate] - to_beat, error) - price
    return max((c for c in surplus if surplus[c] > 0), key=surplus.__getitem__, default=None)


def _expected_gain(gains: Array, error: float) -> float:
    """A gain counts as often as it would be seen, and a loss as often as noise would make it look a gain."""
    looks_better = ndtr(gains / (UNPAIRED_SHARE * error)) if error else gains > 0
    return float(np.mean(gains * looks_better))


def _contenders(lane: Lane) -> list[Observation]:
    """Launches that can win. One at a length outside today's space only teaches."""
    return [o for o in lane.measured if o.status == "complete" and o.candidate.length in lane.drafter.lengths]


def _next_variant(ledger: Ledger, lanes: list[Lane], baseline: Observation) -> Candidate | None:
    results = [(o.score or 0, o.candidate.length, lane) for lane in lanes for o in _contenders(lane)]
    if not results:
        return None
    score, length, lane = max(results, key=lambda result: result[0])
    if score <= (baseline.score or 0):
        return None
    variants = (Candidate(lane.drafter.with_options(changes), length) for changes in lane.origin.variants)
    return next(filter(ledger.is_new, variants), None)
