"""What a release stored opens whole and resumes. If this fails, mend the code and never the recording."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter

import optuna
import pytest
import yaml
from pydantic import TypeAdapter

from spectune.core.launch import Launch
from spectune.storage.database import open_engine, open_optuna_storage, sqlite_url
from spectune.storage.experiment import open_experiment
from tests.storage.released_study import RECORDINGS, arguments_for


@pytest.fixture(params=sorted(RECORDINGS.iterdir()), ids=lambda folder: folder.name)
def answer(request, study):
    """Puts the recording in the study's folder, and returns its result.json."""
    study.out.mkdir()
    with contextlib.closing(sqlite3.connect(study.out / "study.db")) as database:
        database.executescript((request.param / "study.sql").read_text())
    shutil.copy(request.param / "result.json", study.out)
    return json.loads((request.param / "result.json").read_text())


def rows(study, query):
    with contextlib.closing(sqlite3.connect(study.out / "study.db")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(query)]


def pared(value, like):
    """`value` less the fields that were added since `like` was stored."""
    if isinstance(like, dict):
        return {name: pared(value[name], inner) for name, inner in like.items()}
    if isinstance(like, list):
        return [pared(*pair) for pair in zip(value, like, strict=True)]
    return value


def optuna_trials(study):
    storage = open_optuna_storage(sqlite_url(study.out / "study.db"))
    [name] = optuna.get_all_study_names(storage)
    return optuna.load_study(study_name=name, storage=storage).trials


def test_every_stored_value_is_read_back(study, answer):
    stored = []
    for row in rows(study, "SELECT * FROM spectune_launches ORDER BY id"):
        measurement = json.loads(row["measurement"])
        for level, run in enumerate(measurement["runs"]):
            own = f"launch_id = {row['id']} AND load_level = {level}"
            run["samples"] = rows(study, f"SELECT * FROM spectune_samples WHERE {own} ORDER BY position")
            for sample in run["samples"]:
                del sample["launch_id"], sample["load_level"], sample["position"]
        columns = {"number": row["number"], "stage": row["stage"], "candidate": json.loads(row["candidate"])}
        stored.append({**columns, "measurement": measurement})
    assert len(stored) == answer["launches"]

    engine = open_engine(sqlite_url(study.out / "study.db"))
    [experiment] = rows(study, "SELECT conditions FROM spectune_experiments")
    adapter = TypeAdapter(list[Launch])
    launches = adapter.validate_python(
        open_experiment(engine, "", json.loads(experiment["conditions"])).launches()
    )
    assert pared(adapter.dump_python(launches, mode="json"), stored) == stored
    assert sum(len(launch.measurement.samples) for launch in launches) == sum(
        load["requests"] for trial in [*answer["trials"], *answer["confirmation"]] for load in trial["loads"]
    )

    trials = optuna_trials(study)
    assert Counter(trial.state.name for trial in trials) == {"COMPLETE": 2, "PRUNED": 1, "FAIL": 1}
    assert [trial.user_attrs["candidate"] for trial in trials] == [t["label"] for t in answer["trials"]]


def test_the_same_command_gives_the_same_answer_with_no_launch(study, answer):
    with arguments_for(study) as arguments:
        assert f"Resuming after {answer['launches']} finished" in study.run(*arguments).stderr
    result = study.result
    assert study.launches == []
    assert (result.speculative_config, result.confirmed) == (answer["speculative_config"], True)
    assert result.speedup.value == pytest.approx(answer["speedup"]["value"], rel=0.02)
    assert [trial.status for trial in result.trials] == [trial["status"] for trial in answer["trials"]]
    assert result.outcome == "gain"
    shown = [(trial.number, trial.user_attrs["candidate"]) for trial in optuna_trials(study)]
    assert shown == [
        (trial["number"], trial["label"]) for trial in [*answer["trials"], *answer["confirmation"]]
    ]


def test_its_result_file_still_exports(study, answer):
    command = [sys.executable, "-m", "spectune", "export", study.out]
    exported = yaml.safe_load(subprocess.run(command, capture_output=True, check=True).stdout)
    assert exported == answer["trials"][answer["winner"]]["server_config"]
