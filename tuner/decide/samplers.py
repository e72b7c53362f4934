"""Asking a sampler for the next candidate, in an Optuna study that has been told every launch so far."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide import guided
from spectune.decide.launch_counts import expected_launches
from spectune.decide.parameters import LENGTH, Parameters
from spectune.decide.search_state import SearchState

MOST_REDRAWS = 20
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class GuidedSampler(BaseSampler):
    """Proposes the launch with the most expected gain, as a whole: a variant has no parameters of its own."""

    def __init__(self, state: SearchState, seed: int) -> None:
        self._state, self._seed = state, seed
        self.proposal: Candidate | None = None

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        self.proposal = guided.propose(self._state, self._seed)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"The guided sampler proposes whole candidates, and has no lone {param_name!r}.")


def propose(state: SearchState, sampler: str, seed: int = 0) -> Candidate | None:
    """None when nothing is worth a launch, at least until one that is in flight has ended."""
    if required := next(filter(state.is_new, [BASELINE, *state.required]), None):
        return required
    if sampler == "guided":
        own = GuidedSampler(state, seed)
        optuna.create_study(direction="maximize", sampler=own).ask()
        return own.proposal
    if sampler == "grid":
        # Optuna's GridSampler is Cartesian, and each drafter has lengths of its own.
        return next((candidate for prospect in state.prospects for candidate in prospect.open), None)
    return _draw(state, sampler, seed)


def _told_study(state: SearchState, parameters: Parameters, name: str, seed: int) -> optuna.Study:
    """Seeded by the number of launches so far, so that a resumed study draws what it would have drawn."""
    seed = (seed * 1009 + len(state.observations) + len(state.in_flight)) % 2**32
    # TPE's default of ten random trials would use up most studies.
    startup = min(10, 1 + expected_launches(state.drafters, name)[1] // 2)
    tpe = TPESampler(seed=seed, n_startup_trials=startup, multivariate=False, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=tpe if name == "tpe" else RandomSampler(seed))

    def start(candidate: Candidate) -> optuna.Trial:
        study.enqueue_trial(parameters.values(candidate))
        return study.ask(parameters.distributions(candidate))

    for seen in state.observations:
        trial = start(seen.candidate)
        if seen.status == "pruned" and seen.score:
            trial.report(seen.score, step=0)
        study.tell(
            trial,
            seen.score if seen.status == "complete" else None,
            _STATES.get(seen.status, TrialState.FAIL),
        )
    for candidate in state.in_flight:
        start(candidate)
    return study


def _draw(state: SearchState, name: str, seed: int) -> Candidate | None:
    """The open candidate nearest to what Optuna's sampler draws."""
    spent = {p.drafter.key: len(state.launches_of(p.drafter)) + len(p.in_flight) for p in state.prospects}
    draws_left = expected_launches(state.drafters, name)[1] - sum(spent.values())
    prospects = [prospect for prospect in state.prospects if prospect.open]
    # Chance must not pass a whole drafter over.
    if len(unseen := [p for p in prospects if not spent[p.drafter.key]]) >= draws_left:
        prospects = unseen
    if not prospects:
        return None
    parameters = Parameters(state.drafters, state.required)
    study = _told_study(state, parameters, name, seed)
    study.ask()
    trial = study.trials[-1]

    def draw(parameter: str, like: Candidate) -> Any:
        return study.sampler.sample_independent(
            study, trial, parameter, parameters.distributions(like)[parameter]
        )

    def narrow(choices: Sequence[Candidate], parameter: str) -> Sequence[Candidate]:
        for _ in range(MOST_REDRAWS):
            value = draw(parameter, choices[0])
            if matching := [c for c in choices if parameters.values(c)[parameter] == value]:
                return matching
        return choices

    choices = narrow([candidate for prospect in prospects for candidate in prospect.open], "method")
    method = parameters.values(choices[0])["method"]
    choices = narrow([c for c in choices if parameters.values(c)["method"] == method], f"draft_{method}")
    length = draw(LENGTH, choices[0])
    return min(choices, key=lambda candidate: abs(candidate.length - length))
