import shutil

import pytest

from spectune.output.export import write_exports
from spectune.output.result import read_result
from spectune.running.folder import confirmed_export, set_answer_aside, withdraw_unsound_export
from tests.output.results import DFLASH, EAGLE, inconclusive, no_gain, result, trial, won


def record(study, folder):
    (folder / "result.json").write_text(study.model_dump_json())


def publish(study, folder):
    record(study, folder)
    write_exports(study, folder)


def exports(folder):
    return {
        name: (folder / name).read_text() for name in ("vllm.yaml", "serve.sh") if (folder / name).exists()
    }


def with_fault(status, cause, drafter=EAGLE, length=4, **changes):
    study = inconclusive(**changes)
    study.trials.append(trial(30, drafter, length, status=status, cause=cause))
    return study


UNFINISHED = result([trial(0)], 0, finished=False)


@pytest.fixture
def folder(tmp_path):
    """With a confirmed export of EAGLE at K=4."""
    publish(won(), tmp_path)
    return tmp_path


def test_interrupted_runs_leave_the_export_in_place_and_copy_it_once(folder):
    before = exports(folder)
    kept = set_answer_aside(folder, 9)
    record(UNFINISHED, folder)
    assert set_answer_aside(folder, 12) is None
    assert list((folder / "earlier").iterdir()) == [kept] == [folder / "earlier/before-launch-9"]
    assert exports(folder) == exports(kept) == before
    assert read_result(kept) == won()
    assert confirmed_export(folder, inconclusive()) == kept


def test_each_answer_gets_its_own_copy(folder):
    first = set_answer_aside(folder, 9)
    publish(no_gain(), folder)
    second = set_answer_aside(folder, 9)
    assert [read_result(kept).outcome for kept in (first, second)] == ["gain", "no_gain"]
    assert confirmed_export(folder, inconclusive()) == second


def test_copy_that_was_cut_short_does_not_count(folder, monkeypatch):
    copy = shutil.copy2

    def copy_until_the_result(source, target):
        if source.name == "result.json":
            raise KeyboardInterrupt
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copy2", copy_until_the_result)
        set_answer_aside(folder, 9)
    assert read_result(set_answer_aside(folder, 9)) == won()


def test_export_edited_after_an_interruption_is_still_the_confirmed_one(folder):
    set_answer_aside(folder, 9)
    record(UNFINISHED, folder)
    with (folder / "vllm.yaml").open("a") as file:
        file.write("port: 8001\n")
    assert set_answer_aside(folder, 12) == confirmed_export(folder, inconclusive()) is not None


def test_folder_with_no_answer_has_nothing_to_keep(tmp_path):
    study = with_fault("rejected", "wrong_output")
    assert set_answer_aside(tmp_path, 0) is confirmed_export(tmp_path, study) is None
    assert not withdraw_unsound_export(tmp_path, study)
    assert not list(tmp_path.iterdir())


def test_unconfirmed_export_may_be_replaced(tmp_path):
    publish(inconclusive(), tmp_path)
    assert set_answer_aside(tmp_path, 9)
    assert confirmed_export(tmp_path, inconclusive()) is None


@pytest.mark.parametrize(
    ("study", "is_kept", "is_withdrawn"),
    [
        (no_gain(), False, False),
        (with_fault("rejected", "wrong_output"), False, True),
        (with_fault("rejected", "wrong_output", finished=False, outcome=None), False, True),
        (with_fault("rejected", "wrong_output", length=7), False, True),
        (with_fault("rejected", "wrong_output", DFLASH), True, False),
        (with_fault("rejected", "wrong_output", model="another/model"), True, False),
        (with_fault("failed", "out_of_memory"), False, False),
        (with_fault("failed", "out_of_memory", length=7), True, False),
        (with_fault("failed", "port_taken"), True, False),
    ],
)
def test_export_stays_unless_it_is_settled_against(folder, study, is_kept, is_withdrawn):
    before = exports(folder)
    kept = set_answer_aside(folder, 9)
    record(study, folder)
    assert confirmed_export(folder, study) == (kept if is_kept else None)
    assert withdraw_unsound_export(folder, study) == is_withdrawn
    assert (exports(folder), exports(kept)) == ({} if is_withdrawn else before, before)


def test_withdrawn_export_is_copied_first_if_it_had_no_copy(folder):
    before = exports(folder)
    assert withdraw_unsound_export(folder, with_fault("rejected", "looping"))
    assert [exports(kept) for kept in (folder / "earlier").iterdir()] == [before]
