"""The Optuna study, written one way from the result. Nothing is decided from it."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import optuna
from optuna.storages import RDBStorage
from optuna.trial import TrialState

from spectune.core.candidate import Candidate
from spectune.decide.parameters import Parameters
from spectune.errors import InputError
from spectune.output import optuna_tables, optuna_trials, verdict
from spectune.output.artifacts import Artifacts
from spectune.output.export import export
from spectune.output.optuna_numbers import renumber
from spectune.output.optuna_trials import Trial
from spectune.output.result import Result
from spectune.storage.database import reading_rows

_METRIC = "speedup"


class OptunaView:
    """A trial's number is the same as in the result, and the best trial is the result's winner."""

    def __init__(self, storage: RDBStorage, name: str, parameters: Parameters, folder: Path) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._storage, self._parameters, self._folder = storage, parameters, folder
        self._name = f"{name}-{parameters.digest}"
        self._is_in_step = False

    def show(
        self, result: Result, candidates: Mapping[int, Candidate], running: Mapping[int, Candidate]
    ) -> None:
        """`candidates` has every launch of `result` by its number, and `running` those in flight."""
        # A user's own optuna-dashboard can delete the study, and an interrupt can cut a call short.
        if not (self._is_in_step and self._study_exists()):
            remedy = f"Delete the study {self._name} with `optuna delete-study`, which loses no measurement"
            with reading_rows(self._storage.engine.url, remedy):
                self._load()
        self._is_in_step = False
        wanted = {n: optuna_trials.in_flight(n, each, self._parameters) for n, each in running.items()}
        wanted |= optuna_trials.measured(result, candidates, self._parameters)
        while len(self._ids) <= max(wanted, default=-1):
            self._ids.append(self._storage.create_new_trial(self._study_id))
            self._shown.append(Trial(TrialState.RUNNING))
        self._attach_files(result, running)
        trials = [wanted.get(n) or optuna_trials.absent(shown) for n, shown in enumerate(self._shown)]
        self._write(optuna_trials.with_one_range(trials))
        self._is_in_step = True

    def _study_exists(self) -> bool:
        try:
            return self._storage.get_study_id_from_name(self._name) == self._study_id
        except KeyError:
            return False

    def _load(self) -> None:
        storage = self._storage
        try:
            study = optuna.load_study(storage=storage, study_name=self._name)
        except KeyError:
            study = optuna.create_study(storage=storage, study_name=self._name, direction="maximize")
        if study.metric_names != [_METRIC]:
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                study.set_metric_names([_METRIC])
        self._study_id: int = storage.get_study_id_from_name(self._name)
        renumber(storage, self._study_id)
        trials = storage.get_all_trials(self._study_id, deepcopy=False)
        self._ids = [trial._trial_id for trial in trials]
        self._shown = [optuna_trials.as_stored(trial) for trial in trials]
        self._artifacts = Artifacts(self._folder, self._name, storage.get_study_system_attrs(self._study_id))

    def _attach_files(self, result: Result, running: Mapping[int, Candidate]) -> None:
        logs = {number: self._folder / sweep.log for sweep in result.sweeps for number in sweep.trials}
        logs |= {launch.number: self._folder / launch.log for launch in verdict.launches(result)}
        for number, trial_id in enumerate(self._ids):
            self._artifacts.set_config(trial_id, _config(result, number) if number in logs else None)
            if number in logs:
                self._artifacts.attach_log(trial_id, logs[number])
            elif number in running:
                # The number of a launch that was never stored is used again.
                self._artifacts.drop_log(trial_id)

    def _write(self, trials: list[Trial]) -> None:
        changed = [row for row in zip(self._ids, self._shown, trials, strict=True) if row[1] != row[2]]
        if not changed and not self._artifacts.changes:
            return
        # Optuna dates a trial as it starts or ends it, so those two steps are left to it.
        steps = {}
        with self._storage.engine.begin() as connection:
            for trial_id, before, trial in changed:
                state = trial.state
                if not (before.state.is_finished() and state.is_finished()):
                    steps[trial_id] = state
                    state = TrialState.RUNNING if state.is_finished() else TrialState.WAITING
                optuna_tables.replace_trial(connection, trial_id, trial, state)
            optuna_tables.replace_study_attributes(connection, self._study_id, self._artifacts.changes)
        self._artifacts.sweep()
        for trial_id, state in steps.items():
            self._storage.set_trial_state_values(trial_id, state)
        self._shown = trials


def _config(result: Result, number: int) -> str | None:
    try:
        return export(result, "yaml", trial=number)
    except InputError:
        return None
