"""What a study's folder holds after a full disk or a kill."""

import errno
import itertools
import os
import shutil
import stat
import subprocess
import uuid
from pathlib import Path

import pytest

from spectune.errors import InputError, as_input_errors
from spectune.output.files import write_atomically
from spectune.output.result import read_result
from spectune.running.folder import own_folder, set_answer_aside
from spectune.running.handover import replace_answer
from tests.output.results import no_gain, won


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def served(folder, vllm):
    """The variable that serve.sh sets, and whether the config that it gives vLLM speculates."""
    done = subprocess.run([folder / "serve.sh"], env={"VLLM": vllm, "PATH": os.defpath}, capture_output=True)
    return done.stdout.split()[0], b"speculative-config" in done.stdout


def with_variable(study, value):
    for trial in (*study.trials, *study.confirmation):
        trial.env = {"VLLM_ANSWER": value}
    study.secret_variables = []
    return study


@pytest.mark.parametrize("files_that_fit", range(4))
def test_a_disk_that_fills_leaves_the_earlier_answer_whole(tmp_path, monkeypatch, files_that_fit):
    replace_answer(won(), tmp_path)
    before, count = contents(tmp_path), itertools.count()
    monkeypatch.setattr(os, "fsync", lambda _: next(count) < files_that_fit or no_space())
    with pytest.raises(InputError, match=f"No space left on device: {tmp_path}.*Free"), as_input_errors():
        replace_answer(no_gain(), tmp_path)
    assert contents(tmp_path) == before


def test_a_kill_at_any_step_leaves_a_measured_config_and_the_next_run_finishes(tmp_path, monkeypatch):
    folder, vllm, moments = tmp_path / "out", tmp_path / "vllm", []
    folder.mkdir()
    script = '#!/bin/sh\necho "$VLLM_ANSWER" "$@"\n[ "$2" = --config ] && grep -v "^#" "$3"\n'
    write_atomically(vllm, script, executable=True)
    replace_answer(with_variable(won(), "old"), folder)
    move = Path.replace

    def move_and_copy(source, target):
        moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
        return move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move_and_copy)
        replace_answer(with_variable(no_gain(), "new"), folder)
    assert {served(moment, vllm) for moment in moments} == {(b"old", True), (b"new", False)}
    for moment in moments:
        with own_folder(moment):
            assert contents(moment).keys() == {"serve.sh", "vllm.yaml", "result.json", "run", "servers"}
            is_old = read_result(moment).outcome == "gain"
            assert served(moment, vllm) == (b"old" if is_old else b"new", is_old)


def test_a_write_or_a_copy_that_fails_leaves_nothing(tmp_path, monkeypatch):
    replace_answer(won(), tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", no_space)
    monkeypatch.setattr(shutil, "copystat", no_space)
    with pytest.raises(OSError, match=r"report\.html"):
        write_atomically(tmp_path / "report.html", "page")
    with pytest.raises(OSError, match="No space"):
        set_answer_aside(tmp_path, 9)
    assert contents(tmp_path) == before


def test_an_earlier_releases_folder_is_made_private_and_cleared_up(tmp_path):
    logs = [tmp_path / "logs/000-baseline.log", tmp_path / f"artifacts/{uuid.uuid4()}"]
    for path in logs:
        path.parent.mkdir(0o755)
        path.touch(0o644)
    for name in (".report.html.123.partial", ".mine.partial"):
        (tmp_path / name).touch()
    with own_folder(tmp_path):
        modes = [stat.S_IMODE(path.stat().st_mode) for log in logs for path in (log.parent, log)]
    assert modes == [0o700, 0o600] * 2
    assert [path.name for path in tmp_path.glob("*.partial")] == [".mine.partial"]


def test_a_database_that_was_cut_to_nothing_is_not_taken_for_a_new_one(tmp_path):
    replace_answer(won(), tmp_path)
    (tmp_path / "study.db").touch()
    with pytest.raises(InputError, match=r"study\.db is empty"), own_folder(tmp_path):
        pass
