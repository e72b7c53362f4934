"""Changing finished trials in place, which Optuna's API refuses.

A later launch can overturn an earlier one. Making the study anew would break the dashboard's links and
lose its notes, so this writes to Optuna's tables, whose layout is versioned. All else goes through the API.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from optuna.distributions import distribution_to_json
from optuna.trial import TrialState

from spectune.output.optuna_trials import Trial


def _table(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


_TRIALS = _table("trials", "trial_id", "state", "datetime_start", "datetime_complete")
_VALUES = _table("trial_values", "trial_id", "objective", "value", "value_type")
_PARAMS = _table("trial_params", "trial_id", "param_name", "param_value", "distribution_json")
_ATTRIBUTES = _table("trial_user_attributes", "trial_id", "key", "value_json")
_STEPS = _table("trial_intermediate_values", "trial_id")
_SYSTEM_ATTRIBUTES = _table("trial_system_attributes", "trial_id", "key")
_STUDY_ATTRIBUTES = _table("study_system_attributes", "study_id", "key", "value_json")


def replace_trial(connection: sa.Connection, trial_id: int, trial: Trial, state: TrialState) -> None:
    rows: dict[sa.TableClause, list[tuple[Any, ...]]] = {
        _VALUES: [] if trial.value is None else [(0, trial.value, "FINITE")],
        _PARAMS: [
            (name, known.to_internal_repr(trial.params[name]), distribution_to_json(known))
            for name, known in trial.distributions.items()
        ],
        _ATTRIBUTES: [(name, json.dumps(value)) for name, value in trial.attributes.items()],
        _STEPS: [],
    }
    for table, own in rows.items():
        connection.execute(sa.delete(table).where(table.c.trial_id == trial_id))
        _insert(connection, table, [(trial_id, *row) for row in own])
    # Enqueued trials of spectune 0.1.0 have their parameters here too.
    enqueued = (_SYSTEM_ATTRIBUTES.c.trial_id == trial_id) & (_SYSTEM_ATTRIBUTES.c.key == "fixed_params")
    connection.execute(sa.delete(_SYSTEM_ATTRIBUTES).where(enqueued))
    # Not a bound value, which PostgreSQL would take for text and not for its enum.
    changes: dict[str, Any] = {"state": sa.literal_column(f"'{state.name}'")}
    if not state.is_finished():
        changes["datetime_complete"] = sa.null()
    connection.execute(sa.update(_TRIALS).where(_TRIALS.c.trial_id == trial_id).values(changes))


def move_dates(connection: sa.Connection, new_ids: Mapping[int, int]) -> None:
    for row in connection.execute(sa.select(_TRIALS).where(_TRIALS.c.trial_id.in_(new_ids))).all():
        dates = {"datetime_start": row.datetime_start, "datetime_complete": row.datetime_complete}
        connection.execute(
            sa.update(_TRIALS).where(_TRIALS.c.trial_id == new_ids[row.trial_id]).values(dates)
        )


def replace_study_attributes(connection: sa.Connection, study_id: int, changes: Mapping[str, Any]) -> None:
    """Of the study's system attributes. None removes one."""
    table = _STUDY_ATTRIBUTES
    for key in changes:
        connection.execute(sa.delete(table).where((table.c.study_id == study_id) & (table.c.key == key)))
    rows = [(study_id, key, json.dumps(value)) for key, value in changes.items() if value is not None]
    _insert(connection, table, rows)


def _insert(connection: sa.Connection, table: sa.TableClause, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        connection.execute(sa.insert(table), [dict(zip(table.c.keys(), row, strict=True)) for row in rows])
