import contextlib
import json
import sqlite3

import optuna
import optuna_dashboard
import pytest
import sqlalchemy as sa
from optuna.trial import TrialState

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.parameters import Parameters
from spectune.output import optuna_tables
from spectune.output.export import export
from spectune.output.optuna_view import OptunaView
from spectune.output.result import read_result
from spectune.search_spaces.drafter import Drafter
from spectune.storage.database import open_optuna_storage, sqlite_url
from spectune.storage.errors import StorageError
from tests.output.results import (
    DFLASH,
    EAGLE,
    NGRAM,
    candidates_of,
    failed,
    inconclusive,
    no_gain,
    rejected,
    result,
    trial,
    won,
)
from tests.storage.released_study import RECORDINGS
from tests.storage.test_postgresql import sockets, url  # noqa: F401


class Viewed:
    """A study's folder and database, read as a user of Optuna would."""

    def __init__(self, folder, address, parameters=None, name="target"):
        self.folder, self.storage = folder, open_optuna_storage(address)
        self.parameters, self.name = parameters or Parameters([EAGLE, DFLASH, NGRAM], []), name
        (folder / "logs").mkdir(exist_ok=True)
        self.resume()

    def resume(self):
        self.view = OptunaView(self.storage, self.name, self.parameters, self.folder)

    def show(self, study, running=None):
        self.view.show(study, candidates_of(study), running or {})

    @property
    def study(self):
        return optuna.load_study(study_name=None, storage=self.storage)

    def states(self):
        return [each.state.name for each in self.study.trials]

    def files(self, number):
        study = self.study
        prefix = f"dashboard:artifacts:{study.trials[number]._trial_id}:"
        attributes = self.storage.get_study_system_attrs(study._study_id)
        records = [json.loads(value) for key, value in attributes.items() if key.startswith(prefix)]
        files = {r["filename"]: (self.folder / "artifacts" / r["artifact_id"]).read_text() for r in records}
        assert len(files) == len(records)
        return files

    def note(self, number):
        study = self.study
        attributes = self.storage.get_study_system_attrs(study._study_id)
        return optuna_dashboard._note.get_note_from_system_attrs(attributes, study.trials[number]._trial_id)

    def write_note(self, number, text):
        study = self.study
        ids = (study._study_id, study.trials[number]._trial_id)
        optuna_dashboard._note.save_note_with_version(self.storage, *ids, 1, text)


@pytest.fixture
def viewed(tmp_path):
    return Viewed(tmp_path, "sqlite://")


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def on_each_database(request, tmp_path):
    viewed = Viewed(tmp_path, "sqlite://" if request.param == "sqlite" else request.getfixturevalue("url"))
    yield viewed
    viewed.storage.engine.dispose()


def so_far(*trials, best):
    return result(list(trials), best, finished=False)


def test_every_launch_is_a_trial_and_the_answer_has_its_confirmed_figure(viewed):
    viewed.show(won())
    assert [(each.state.name, each.value) for each in viewed.study.trials] == [
        *[("COMPLETE", 1), ("COMPLETE", 1.7), ("COMPLETE", 1.6), ("COMPLETE", 1.84), ("PRUNED", 0.95)],
        *[("FAIL", None), ("FAIL", None), ("PRUNED", 1.84), ("COMPLETE", 1)],
    ]
    best = viewed.study.best_trial
    assert (best.number, best.params["method"], best.params["num_speculative_tokens"]) == (3, "eagle3", 4)
    assert best.user_attrs["acceptance"] == [0.75, 0.562, 0.422, 0.316]
    assert viewed.study.trials[4].user_attrs["options"] == NGRAM.options
    shown = viewed.study.trials[6].user_attrs
    assert (shown["status"], shown["cause"]) == ("failed", "out_of_memory")


@pytest.mark.parametrize(
    ("study", "why"),
    [
        (no_gain(), "does not show that it is better than trial 0"),
        (inconclusive(), "does not show that it is better than trial 0"),
        (
            result([trial(0), trial(1, EAGLE, 5, 1.3, meets_limits=False), trial(2, EAGLE, 2, 0.9)], 2),
            "limits",
        ),
    ],
)
def test_what_measured_higher_than_the_answer_keeps_its_value_and_is_not_best(viewed, study, why):
    viewed.show(study)
    complete = viewed.study.get_trials(states=[TrialState.COMPLETE])
    assert [each.number for each in complete if each.value >= viewed.study.best_value] == [study.winner]
    higher = viewed.study.trials[1]
    assert (higher.state, higher.value) == (TrialState.PRUNED, 1.3)
    assert why in higher.user_attrs["reason"]


def test_trial_rejected_later_changes_in_place_and_offers_no_config(on_each_database):
    viewed = on_each_database
    (viewed.folder / "logs/1.log").write_text("first")
    viewed.show(so_far(trial(0), trial(1, EAGLE, 3, 3.0), best=1), {2: Candidate(DFLASH, 7)})
    assert viewed.states() == ["COMPLETE", "COMPLETE", "RUNNING"]
    assert set(viewed.files(1)) == {"server.log", "vllm.yaml"}
    viewed.write_note(1, "Mine.")
    ended = viewed.study.trials[1].datetime_complete

    viewed.resume()
    final = result([trial(0), rejected(1, EAGLE, 3), trial(2, DFLASH, 7, 1.5)], 2)
    viewed.show(final)
    assert viewed.states() == ["COMPLETE", "FAIL", "COMPLETE"]
    assert viewed.study.best_trial.number == 2
    assert viewed.study.best_trial.datetime_complete
    assert (viewed.study.trials[1].value, viewed.study.trials[1].datetime_complete) == (None, ended)
    assert viewed.note(1)["body"] == "Mine."
    assert [viewed.files(number) for number in range(3)] == [
        {"vllm.yaml": export(final, "yaml", trial=0)},
        {"server.log": "first"},
        {"vllm.yaml": export(final, "yaml")},
    ]
    assert len(list((viewed.folder / "artifacts").iterdir())) == 3


def test_a_log_is_stored_once_and_an_earlier_releases_copy_is_given_up(viewed):
    log = viewed.folder / "logs/1.log"
    log.write_text("log")
    viewed.show(won())
    [link] = (path for path in (viewed.folder / "artifacts").iterdir() if path.samefile(log))
    link.unlink()
    link.write_text("log")
    viewed.resume()
    viewed.show(won())
    assert link.samefile(log)
    assert viewed.files(1)["server.log"] == "log"


def test_a_damaged_row_is_named_and_deleting_the_study_mends_it(viewed):
    viewed.show(won())
    with viewed.storage.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE trial_user_attributes SET value_json = '{'")
    viewed.resume()
    with pytest.raises(StorageError, match=r"database is damaged.*optuna delete-study"):
        viewed.show(won())
    viewed.storage.delete_study(viewed.study._study_id)
    viewed.show(won())
    assert viewed.study.best_trial.number == 3


def test_config_follows_the_export_when_only_its_comments_change(viewed):
    viewed.show(won())
    later = won(warnings=["The machine is busy."])
    viewed.show(later)
    assert viewed.files(1) == {"vllm.yaml": export(later, "yaml", trial=1)}


def test_numbers_match_across_gaps_kills_and_retries(on_each_database):
    viewed = on_each_database
    (viewed.folder / "logs/3.log").write_text("log")
    viewed.show(so_far(trial(2), failed(3, EAGLE, 3), best=2), {4: BASELINE, 5: Candidate(NGRAM, 2)})
    viewed.resume()
    viewed.show(so_far(trial(2), best=2))
    statuses = [each.user_attrs["status"] for each in viewed.study.trials]
    assert statuses == ["unused", "unused", "complete", "unused", "interrupted", "interrupted"]
    assert viewed.states() == ["FAIL", "FAIL", "COMPLETE", "FAIL", "FAIL", "FAIL"]
    assert viewed.files(3) == {"server.log": "log"}

    viewed.show(so_far(trial(2), best=2), {4: Candidate(EAGLE, 3)})
    again = viewed.study.trials[4]
    assert (again.state, again.params["method"], again.datetime_complete) == (
        TrialState.RUNNING,
        "eagle3",
        None,
    )
    viewed.show(result([trial(2), trial(4, EAGLE, 3, 1.5)], 4))
    assert viewed.study.best_trial.number == 4
    assert "reason" not in viewed.study.best_trial.user_attrs


def test_nothing_is_written_when_nothing_changed(on_each_database):
    viewed = on_each_database
    study = won()
    study.confirmation[-1].number = 10
    (viewed.folder / "logs/1.log").write_text("log")
    viewed.show(study, {11: BASELINE})
    files = {path: path.stat().st_mtime_ns for path in (viewed.folder / "artifacts").iterdir()}
    statements = []
    sa.event.listen(viewed.storage.engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
    viewed.show(study, {11: BASELINE})
    assert len(statements) == 1
    viewed.resume()
    viewed.show(study, {11: BASELINE})
    assert {statement.split()[0] for statement in statements} == {"SELECT"}
    assert {path: path.stat().st_mtime_ns for path in (viewed.folder / "artifacts").iterdir()} == files


def test_call_cut_short_is_made_good_by_the_next(viewed, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(optuna_tables, "replace_study_attributes", interrupt)
        viewed.show(won())
    viewed.show(won())
    assert "RUNNING" not in viewed.states()
    assert viewed.files(3) == {"vllm.yaml": export(won(), "yaml")}


def test_study_deleted_with_optunas_own_tools_is_made_again(viewed):
    viewed.show(won())
    viewed.storage.delete_study(viewed.study._study_id)
    viewed.show(won())
    assert viewed.study.best_trial.number == 3


@pytest.mark.parametrize("first_launch", [0, 2])
def test_released_study_is_brought_in_line_and_keeps_its_trials(tmp_path, first_launch):
    """In a folder's second experiment, the release numbered launches on and Optuna's trials from 0."""
    with contextlib.closing(sqlite3.connect(tmp_path / "study.db")) as database, database:
        database.executescript((RECORDINGS / "0.1.0/study.sql").read_text())
        shift = "UPDATE trial_user_attributes SET value_json = value_json + ? WHERE key = 'launch'"
        database.execute(shift, [first_launch])
    study = read_result(RECORDINGS / "0.1.0")
    for each in [*study.trials, *study.confirmation]:
        each.number += first_launch
    study.winner += first_launch
    small, big = Drafter("draft_model", "acme/draft"), Drafter("draft_model", "acme/big-draft")
    parameters = Parameters([small, big, NGRAM], [])
    parameters.digest = "892e80fbd03c"
    viewed = Viewed(tmp_path, sqlite_url(tmp_path / "study.db"), parameters, "target-1")
    before = viewed.study.trials
    viewed.write_note(1, "Mine.")

    order = [
        BASELINE,
        Candidate(small, 4),
        Candidate(big, 4),
        Candidate(NGRAM, 3),
        Candidate(small, 4),
        BASELINE,
    ]
    viewed.view.show(study, dict(enumerate(order, first_launch)), {})
    after = viewed.study.trials[first_launch:]
    assert [(t.params, t.state, t.datetime_start) for t in after[:4]] == [
        (t.params, t.state, t.datetime_start) for t in before
    ]
    assert viewed.states()[:first_launch] == ["FAIL"] * first_launch
    assert [each.user_attrs["stage"] for each in after[4:]] == ["confirmation"] * 2
    assert (viewed.study.best_trial.number, viewed.study.best_value) == (study.winner, study.speedup.value)
    assert viewed.study.metric_names == ["speedup"]
    assert viewed.note(study.winner)["body"] == "Mine."
    assert viewed.files(study.winner) == {"vllm.yaml": export(study, "yaml")}
