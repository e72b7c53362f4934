"""A result.json from before there were outcomes."""

import json

import pytest

from spectune.errors import InputError
from spectune.output import comparison, verdict
from spectune.output.export import export
from spectune.output.report import write_report
from spectune.output.result import read_result
from tests.output.results import won
from tests.storage.released_study import RECORDINGS

BASELINE_WINS = {"winner": 0, "speculative_config": None}


@pytest.fixture
def stored():
    return json.loads((RECORDINGS / "0.1.0/result.json").read_text())


def read(stored, folder):
    (folder / "result.json").write_text(json.dumps(stored))
    return read_result(folder)


@pytest.mark.parametrize(
    ("changes", "outcome", "words"),
    [
        ({}, "gain", "confirmed by 1 pair of fresh launches"),
        ({"decision": "keep"}, "no_gain", "No candidate was clearly faster than the config you have."),
        (BASELINE_WINS, "no_gain", "No usable candidate was clearly better than the baseline."),
        (BASELINE_WINS | {"confirmed": False}, "inconclusive", "What you have stays"),
        ({"confirmed": False, "confirmation": []}, None, "of the baseline's in the search, not confirmed."),
    ],
)
def test_outcome_is_derived_where_it_follows(stored, tmp_path, changes, outcome, words):
    study = read(stored | changes, tmp_path)
    exported = json.loads(export(study, "json"))
    assert (exported["outcome"], exported["trial"]) == (outcome, study.winner)
    description = " ".join(exported["description"])
    assert words in description
    assert "5% better" not in description


def test_unfinished_study_has_no_outcome(stored, tmp_path):
    assert read(stored | {"finished": False, "confirmed": False}, tmp_path).outcome is None


def test_report_is_whole(stored, tmp_path):
    study = read(stored, tmp_path)
    assert [launch.number for launch in comparison.compared_pair(study)] == [5, 4]
    page = write_report(study, tmp_path).read_text(encoding="utf-8")
    for words in (
        verdict.headline(study),
        "<b>3.19x</b>confirmed",
        "Confirmation launches (2)",
        "out of memory",
    ):
        assert words in page


@pytest.mark.parametrize("number", [1, 4])
def test_candidate_rejected_in_a_later_launch_is_refused_by_every_number(stored, tmp_path, number):
    stored["confirmation"].append(stored["confirmation"][0] | {"number": 6, "status": "rejected"})
    with pytest.raises(InputError, match=f"Trial {number} cannot be exported.*was rejected"):
        export(read(stored | BASELINE_WINS, tmp_path), "yaml", trial=number)


def test_new_result_is_read_as_written(tmp_path):
    study = won(pairs=5)
    assert read(study.model_dump(), tmp_path) == study
