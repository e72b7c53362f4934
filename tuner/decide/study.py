"""The Optuna study, driven by ask and tell."""

import warnings
from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide import trials
from spectune.decide.launch_counts import SAMPLERS
from spectune.decide.ledger import Ledger
from spectune.decide.observation import Observation
from spectune.decide.parameters import Parameters
from spectune.decide.samplers import GuidedSampler, general_sampler, next_draw, next_of_grid
from spectune.errors import InputError
from spectune.search_spaces.drafter import Drafter


class Search:
    """Chooses launches. `history` is the truth on resume, and the Optuna study is made to agree with it."""

    def __init__(
        self,
        storage: optuna.storages.BaseStorage | str | None,
        name: str,
        drafters: Sequence[Drafter],
        *,
        sampler: str = "guided",
        history: Sequence[Observation] = (),
        required: Sequence[Candidate] = (),
        objective: str = "throughput",
        seed: int = 0,
    ) -> None:
        if sampler not in SAMPLERS:
            raise InputError(f"There is no sampler {sampler!r}. Choose one of: {', '.join(SAMPLERS)}.")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        self._sampler = sampler
        self._seed = seed
        self._ledger = Ledger(drafters, required)
        self._parameters = Parameters(drafters, required)
        self._guided = GuidedSampler(self._ledger, self._parameters, seed)
        self._trials: dict[Candidate, optuna.Trial] = {}
        self.study = optuna.create_study(
            storage=storage,
            study_name=f"{name}-{self._parameters.digest}",
            direction="maximize",
            sampler=self._guided if sampler == "guided" else general_sampler(sampler, self._ledger, seed),
            pruner=optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        self.study.set_metric_names([objective])
        trials.reconcile(self.study, self._parameters, history)
        for observation in history:
            self._ledger.record(observation)

    def ask(self) -> Candidate | None:
        """The next launch, or None when nothing is worth one until a trial in flight has been told."""
        required = next(filter(self._ledger.is_new, [BASELINE, *self._ledger.required]), None)
        candidate = required or self._propose()
        if candidate:
            sampled = not required and self._sampler == "guided"
            self._trials[candidate] = self._start(candidate, sampled=sampled)
            self._ledger.in_flight.append(candidate)
        return candidate

    def tell(self, observation: Observation) -> FrozenTrial:
        trial = self._trials.pop(observation.candidate, None) or self._start(observation.candidate)
        self._ledger.record(observation)
        return trials.finish(trial, observation)

    def require(self, candidate: Candidate) -> None:
        """Have `ask` give this candidate next, unless it has been launched."""
        self._ledger.required.append(candidate)

    def close(self) -> None:
        """End the trials in flight, without counting them against their candidates."""
        while self._trials:
            trials.abandon(self._trials.popitem()[1])
        self._ledger.in_flight.clear()

    def _propose(self) -> Candidate | None:
        if self._sampler == "guided":
            return self._guided.proposal()
        if self._sampler == "grid":
            return next_of_grid(self._ledger)
        self.study.sampler = general_sampler(self._sampler, self._ledger, self._seed)
        return next_draw(self._sampler, self.study, self._ledger, self._parameters)

    def _start(self, candidate: Candidate, *, sampled: bool = False) -> optuna.Trial:
        if not sampled:
            self.study.enqueue_trial(self._parameters.values(candidate))
        trial = self.study.ask(self._parameters.distributions(candidate))
        for name, value in trials.identity(candidate).items():
            trial.set_user_attr(name, value)
        return trial
