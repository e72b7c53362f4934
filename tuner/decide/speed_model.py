"""Speed at lengths that were not launched: tokens per step over the cost of a step.

Each drafter's log tokens and log cost are a Gaussian process around the curves of `priors`. Launches
weigh the curves, and what one drafter shows of the target's verification cost holds for the others.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

import numpy as np
from scipy.special import logsumexp, softmax

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.interval import Interval
from spectune.decide import priors
from spectune.decide.observation import Observation
from spectune.decide.priors import Array, Style
from spectune.decide.swept_costs import SweptCosts, with_jumps
from spectune.search_spaces.drafter import Drafter

DRAWS = 2000
# Standard deviations of log cost around a prior curve. Servers differ in how regular they are, so there
# are four grades, each with a quarter of the target curves, and the launches weigh the grades too.
LEVEL = 0.08  # at all lengths alike
BEND = np.array([0.02, 0.02, 0.025, 0.1])  # smoothly with K
ROUGHNESS = np.array([0.012, 0.018, 0.03, 0.08])  # at one length alone, as kernels and graph sizes change
GRADE_ODDS = np.array([0.35, 0.35, 0.27, 0.03])
MOST_CLIFF = 0.2  # at a length that was not launched, where cost climbs steeply
LEAST_ERROR = 0.005
#: The choice of prompts moves tokens per step and the score together, so little of it reaches their ratio.
COST_SHARE_OF_ERROR = 0.3
#: A sweep weighs the target curves as this many launches. At its full weight only one curve would be left.
SWEEP_WEIGHT = 3


@dataclass(frozen=True)
class _Fit:
    """One drafter's log speed-up: Gaussian, given a target curve and a drafter curve."""

    lengths: list[int]
    log_tokens: Array
    log_evidence: Array  # target curve
    cumulative_odds: Array  # target curve, drafter curve
    means: Array  # target curve, drafter curve, length
    covariance_factors: Array  # grade, length, length


def predict(drafters: Sequence[Drafter], observations: Sequence[Observation]) -> dict[Candidate, Interval]:
    """Speed-ups for every legal length of each measured drafter or fallback. Empty without a baseline."""
    baseline = next((o for o in reversed(observations) if o.measured and o.candidate == BASELINE), None)
    if baseline is None or not baseline.score:
        return {}
    seen = {o.candidate.drafter.key for o in observations if o.measured and o.candidate.drafter}
    forms = [form for d in drafters for form in (d, *map(d.with_options, d.fallbacks)) if form.key in seen]
    draws = draw_log_speedups(forms, observations, baseline.score)
    baseline_error = np.random.default_rng(0).normal(0, np.hypot(baseline.score_error, ROUGHNESS[0]), DRAWS)
    return {
        candidate: Interval(
            *np.exp(np.quantile(draws[candidate] + baseline_error, [0.5, 0.025, 0.975])).tolist()
        )
        for candidate in (Candidate(form, length) for form in forms for length in form.lengths)
    }


def log_speedup(observation: Observation, baseline_score: float) -> float:
    return float(np.log(observation.score or 0) - np.log(baseline_score))


def draw_log_speedups(
    drafters: Sequence[Drafter], observations: Sequence[Observation], baseline_score: float, seed: int = 0
) -> dict[Candidate, Array]:
    """Joint draws for every legal or measured length. Equal positions belong to one possible world."""
    launches = defaultdict(list)
    for observation in observations:
        if observation.measured and observation.candidate.drafter:
            launches[observation.candidate.drafter.key].append(observation)
    swept = {d.key: own for d in drafters if (own := _swept_costs(d, launches[d.key], baseline_score))}
    shown = {d.key: () if d.key in swept else tuple(swept.values()) for d in drafters}
    fits = [
        _fit(priors.style_of(d), d.lengths, tuple(launches[d.key]), baseline_score, shown[d.key])
        for d in drafters
    ]
    grades = np.arange(priors.TARGET_CURVES) * len(GRADE_ODDS) // priors.TARGET_CURVES
    evidence = sum((fit.log_evidence for fit in fits), np.log(GRADE_ODDS)[grades])

    rng = np.random.default_rng(seed)
    targets = np.searchsorted(np.cumsum(softmax(evidence)), (np.arange(DRAWS) + 0.5) / DRAWS)
    draws: dict[Candidate, Array] = {}
    for drafter, fit in zip(drafters, fits, strict=True):
        own = (fit.cumulative_odds[targets, :-1] < rng.random((DRAWS, 1))).sum(axis=1)
        factors = fit.covariance_factors[grades[targets]]
        noise = np.einsum("dij,dj->di", factors, rng.standard_normal((DRAWS, len(fit.lengths))))
        speeds = fit.means[targets, own] + noise
        measured = [launch.candidate.length for launch in launches[drafter.key]]
        speeds += _cliffs(fit, speeds, measured) * rng.standard_normal(speeds.shape)
        draws.update(zip((Candidate(drafter, length) for length in fit.lengths), speeds.T, strict=True))
    return draws


def _swept_costs(drafter: Drafter, launches: list[Observation], baseline_score: float) -> SweptCosts | None:
    by_length = {o.candidate.length: o for o in launches if o.is_swept and o.acceptance}
    trials = tuple(by_length[length] for length in sorted(by_length))
    return SweptCosts(priors.style_of(drafter), trials, baseline_score) if trials else None


def _cliffs(fit: _Fit, speeds: Array, measured: list[int]) -> Array:
    """Further doubt where cost climbs steeply: the whole climb may come at any one length."""
    if len(fit.lengths) < 2:
        return np.zeros(1)
    climb = np.gradient(fit.log_tokens - speeds.mean(axis=0), fit.lengths)
    return np.where(np.isin(fit.lengths, measured), 0, np.minimum(climb**2, MOST_CLIFF))


# A launch changes the fit of one drafter only. Each fit holds about a megabyte.
@lru_cache(maxsize=128)
def _fit(
    style: Style,
    legal: tuple[int, ...],
    launches: tuple[Observation, ...],
    baseline_score: float,
    sweeps: tuple[SweptCosts, ...],
) -> _Fit:
    lengths = sorted({*legal, *(o.candidate.length for o in launches)})
    grid, count = np.array(lengths, dtype=float), len(lengths)
    with_rates = [o for o in launches if o.acceptance]
    longest = max(with_rates, key=lambda o: (len(o.acceptance), -o.score_error), default=None)
    tokens = priors.log_tokens_per_step(style, grid, longest)
    mean_tokens = tokens.mean(axis=0)
    share = median([o.drafted_share for o in with_rates] or [1.0])
    costs = with_jumps(priors.log_step_costs(style, tuple(lengths), share), lengths, share, sweeps)
    # A stack of small products stays on one thread. BLAS threads are many times slower on a busy machine.
    costs = costs.reshape(len(GRADE_ODDS), -1, 8 * priors.DRAFTER_CURVES, count)

    # The state is log tokens at each length, then log cost at each length.
    position = np.log(grid + 2)
    smooth = np.exp(-0.5 * ((position[:, None] - position) / 0.6) ** 2)
    from_drafts = 1 - np.exp(-mean_tokens)
    prior = np.zeros((len(GRADE_ODDS), 2 * count, 2 * count))
    prior[:, :count, :count] = np.cov(tokens.T) + np.outer(from_drafts, from_drafts) * (
        0.2**2 + 0.015**2 * smooth
    )
    prior[:, count:, count:] = (
        LEVEL**2 + BEND[:, None, None] ** 2 * smooth + ROUGHNESS[:, None, None] ** 2 * np.eye(count)
    )
    speed = np.hstack([np.eye(count), -np.eye(count)])

    rows, values, errors = _readings(launches, lengths, baseline_score)
    surprise = values - rows[:, :count] @ mean_tokens - costs @ rows[:, count:].T
    precision = np.linalg.inv(rows @ prior @ rows.T + np.diag(errors**2))
    link = speed @ prior @ rows.T
    gain = precision @ link.swapaxes(1, 2)
    misfit = np.einsum("gsdr,gsdr->gsd", surprise @ precision[:, None], surprise)
    misfit -= np.linalg.slogdet(precision)[1][:, None, None]
    log_likelihood = -0.5 * misfit.reshape(priors.TARGET_CURVES, -1)
    weight = SWEEP_WEIGHT / max(sum(o.is_swept for o in launches), SWEEP_WEIGHT)
    return _Fit(
        lengths,
        mean_tokens,
        log_evidence=weight * logsumexp(log_likelihood, axis=1),
        cumulative_odds=np.cumsum(softmax(log_likelihood, axis=1), axis=1),
        means=(mean_tokens - costs + surprise @ gain[:, None]).reshape(priors.TARGET_CURVES, -1, count),
        covariance_factors=np.asarray(np.linalg.cholesky(speed @ prior @ speed.T - link @ gain), float),
    )


def _readings(
    launches: Sequence[Observation], lengths: list[int], baseline_score: float
) -> tuple[Array, Array, Array]:
    """What the launches say of the state: for each reading, its weights, its value and its error."""
    state = np.eye(2 * len(lengths))
    rows, values, errors = [], [], []
    for launch in launches:
        tokens, cost = state[lengths.index(launch.candidate.length) :: len(lengths)]
        speed = log_speedup(launch, baseline_score)
        if launch.acceptance:
            log_tokens = float(np.log(launch.tokens_per_step))
            rows += [tokens, cost]
            values += [log_tokens, log_tokens - speed]
            errors += [launch.score_error, COST_SHARE_OF_ERROR * launch.score_error]
        else:
            rows.append(tokens - cost)
            values.append(speed)
            errors.append(launch.score_error)
    return np.reshape(rows, (-1, len(state))), np.array(values), np.hypot(errors, LEAST_ERROR)
