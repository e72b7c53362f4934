"""One score for each candidate, from the search and from every pair, so that their order is total."""

from collections.abc import Mapping, Sequence

import numpy as np

from spectune.core.candidate import BASELINE, Candidate

#: A figure from the search counts for a little less than a pair's, since luck chose the nominees.
_SEARCH_WEIGHT = 0.9


def fitted(
    searched: Mapping[Candidate, float], pairs: Sequence[tuple[Candidate, Candidate, float]]
) -> dict[Candidate, float]:
    """The log speed-ups that best fit every pair's log gain, whoever met whom, and the search's figures."""
    met = list(dict.fromkeys(candidate for *two, _ in pairs for candidate in two if candidate != BASELINE))
    if not met:
        return {}
    rows = [[(candidate == own) - (candidate == other) for candidate in met] for own, other, _ in pairs]
    gains = [*(gain for *_, gain in pairs), *(_SEARCH_WEIGHT * searched[candidate] for candidate in met)]
    logs, *_ = np.linalg.lstsq(np.vstack([rows, _SEARCH_WEIGHT * np.eye(len(met))]), gains, rcond=None)
    return dict(zip(met, logs.tolist(), strict=True))
