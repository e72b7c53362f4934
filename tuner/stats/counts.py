"""Whether one count of faults is more than another can explain."""

import numpy as np
from scipy.special import betaln


def chance_of_at_least(
    faults: int, total: int, known_faults: int, known_total: int, prior: tuple[float, float]
) -> float:
    """The chance of so many faults, if their rate is the one behind the known counts (beta-binomial)."""
    alpha, beta = prior[0] + known_faults, prior[1] + known_total - known_faults
    counts = np.arange(faults, total + 1)
    ways = -np.log(total + 1) - betaln(total - counts + 1, counts + 1)
    return float(np.exp(ways + betaln(counts + alpha, total - counts + beta) - betaln(alpha, beta)).sum())
