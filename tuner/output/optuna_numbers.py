"""Giving each trial its launch's number, in a study from spectune 0.1.0, which numbered them apart."""

import re

from optuna.storages import RDBStorage

from spectune.output import optuna_tables, optuna_trials

#: The dashboard keeps a trial's notes and files among the study's attributes, under the trial's id.
_OF_A_TRIAL = re.compile(r"(dashboard:(?:artifacts:)?)(\d+)(:.*)")


def renumber(storage: RDBStorage, study_id: int) -> None:
    """Optuna orders trials by id, so the contents move and the rows stay."""
    trials = storage.get_all_trials(study_id, deepcopy=False)
    sources = {t.user_attrs["launch"]: t.number for t in trials if "launch" in t.user_attrs}
    if all(launch == number for launch, number in sources.items()):
        return
    for _ in range(len(trials), max(sources) + 1):
        storage.create_new_trial(study_id)
    trials = storage.get_all_trials(study_id, deepcopy=False)
    others = iter(sorted(set(range(len(trials))) - set(sources.values())))
    order = [trials[sources[t.number] if t.number in sources else next(others)] for t in trials]
    new_ids = {source._trial_id: place._trial_id for source, place in zip(order, trials, strict=True)}

    removed: dict[str, None] = {}
    added = {}
    for key, value in storage.get_study_system_attrs(study_id).items():
        if (match := _OF_A_TRIAL.fullmatch(key)) and int(match[2]) in new_ids:
            removed[key] = None
            added[f"{match[1]}{new_ids[int(match[2])]}{match[3]}"] = value
    with storage.engine.begin() as connection:
        optuna_tables.move_dates(connection, new_ids)
        for trial in order:
            contents = optuna_trials.as_stored(trial)
            optuna_tables.replace_trial(connection, new_ids[trial._trial_id], contents, trial.state)
        optuna_tables.replace_study_attributes(connection, study_id, removed | added)
