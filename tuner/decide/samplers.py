"""The guided sampler, and Optuna's own samplers held to the candidates that are still open."""

from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from spectune.core.candidate import Candidate
from spectune.decide import guided
from spectune.decide.launch_counts import expected_launches
from spectune.decide.ledger import Ledger
from spectune.decide.parameters import LENGTH, Parameters

MOST_REDRAWS = 20


class GuidedSampler(BaseSampler):
    """Gives a trial the parameters of the launch with the most expected gain.

    `study.stop()` raises under ask and tell, so the caller checks `proposal()` before it asks.
    """

    def __init__(self, ledger: Ledger, parameters: Parameters, seed: int) -> None:
        self._ledger = ledger
        self._parameters = parameters
        self._seed = seed
        self._proposal: Candidate | None = None
        self._proposed_at: object = None

    def proposal(self) -> Candidate | None:
        state = (len(self._ledger.observations), *self._ledger.in_flight)
        if state != self._proposed_at:
            self._proposal, self._proposed_at = guided.propose(self._ledger, self._seed), state
        return self._proposal

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        candidate = self.proposal()
        return self._parameters.distributions(candidate) if candidate else {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        candidate = self.proposal()
        return self._parameters.values(candidate) if candidate else {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"The guided sampler proposes whole candidates, and has none with {param_name!r}.")


def general_sampler(name: str, ledger: Ledger, seed: int) -> BaseSampler:
    """Seeded by the number of launches so far, so that a resumed study draws what it would have drawn."""
    seed = (seed * 1009 + len(ledger.observations) + len(ledger.in_flight)) % 2**32
    if name == "tpe":
        # The default of ten random trials would use up most studies.
        startup = min(10, 1 + expected_launches(ledger.drafters, name)[1] // 2)
        return TPESampler(seed=seed, n_startup_trials=startup, multivariate=False, constant_liar=True)
    return RandomSampler(seed)


def next_of_grid(ledger: Ledger) -> Candidate | None:
    """Optuna's GridSampler is Cartesian, so the legal candidates are enqueued in its place."""
    return next((candidate for lane in ledger.lanes() for candidate in lane.open), None)


def next_draw(name: str, study: optuna.Study, ledger: Ledger, parameters: Parameters) -> Candidate | None:
    """The open candidate nearest to what the study's sampler draws. A repeat never becomes a trial."""
    lanes = ledger.lanes()
    spent = sum(len(ledger.launches_of(lane.drafter)) + len(lane.in_flight) for lane in lanes)
    lanes = [lane for lane in lanes if lane.open]
    if not lanes or spent >= expected_launches(ledger.drafters, name)[1]:
        return None
    trial = optuna.create_trial(state=TrialState.RUNNING)

    def draw(parameter: str, like: Candidate) -> Any:
        return study.sampler.sample_independent(
            study, trial, parameter, parameters.distributions(like)[parameter]
        )

    def narrow(choices: list[Candidate], parameter: str) -> list[Candidate]:
        for _ in range(MOST_REDRAWS):
            value = draw(parameter, choices[0])
            if matching := [c for c in choices if parameters.values(c)[parameter] == value]:
                return matching
        return choices

    choices = narrow([candidate for lane in lanes for candidate in lane.open], "method")
    method = parameters.values(choices[0])["method"]
    choices = narrow([c for c in choices if parameters.values(c)["method"] == method], f"draft_{method}")
    length = draw(LENGTH, choices[0])
    return min(choices, key=lambda candidate: abs(candidate.length - length))
