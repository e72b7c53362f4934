"""A run that meets trouble of its own names it, loses nothing, and carries on once it is mended."""

import contextlib
import errno
import io
import os
import sqlite3
import subprocess
from types import SimpleNamespace

import pytest
from rich.console import Console

from spectune.errors import InputError
from spectune.output.progress import Progress
from spectune.running import downloads
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.errors import SpaceError
from tests.stand_in.scenario import Behaviour

REFUSE_LAUNCHES = """CREATE TRIGGER refuse BEFORE INSERT ON spectune_launches
BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END"""


def execute(study, statement):
    with contextlib.closing(sqlite3.connect(study.out / "study.db")) as database, database:
        database.execute(statement)


@pytest.mark.services
def test_a_study_outlasts_a_full_disk_a_failing_database_and_a_closed_pipe(study):
    arguments = ("--profile", study.write_prompts({"prompt": f"Question {n}?"} for n in range(5)))
    study.set_scenario(Behaviour("ngram", fault="disk_full"), reply_tokens=8)
    study.run(*arguments)
    with (study.out / "vllm.yaml").open("a") as file:
        file.write("port: 8001\n")
    assert "No space is left" in study.run(*arguments).stderr
    assert study.exported["port"] == 8001

    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1), reply_tokens=8)
    execute(study, REFUSE_LAUNCHES)
    assert "disk is full" in study.run(*arguments, status=2).stderr
    execute(study, "DROP TRIGGER refuse")
    execute(study, "UPDATE spectune_launches SET measurement = '{' WHERE number = 0")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        subprocess.run(study.command(*arguments), env=study.env, stdout=pipe, stderr=pipe, check=True)
    assert sorted((trial.number, trial.cause) for trial in study.result.trials) == [(3, None), (4, None)]
    assert len(study.launches) == 5 + len(study.result.confirmation)
    assert any("Broken pipe" in note for note in study.result.notes)
    assert not list(study.out.glob(".unstored*"))


def test_progress_outlasts_its_terminal():
    class Gone(io.StringIO):
        def write(self, _):
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    with Progress(Console(file=Gone(), force_terminal=True)) as progress:
        progress.say("Stopping the servers.")
    assert "Input/output error" in progress.notes[0]


def test_a_draft_is_not_dropped_because_the_disk_filled_while_it_was_fetched(monkeypatch):
    def download(repository, *_, **__):
        if repository == "acme/draft":
            error = SpaceError("The Hub cannot be reached.")
            error.__context__ = OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
            raise error

    monkeypatch.setattr(downloads, "download", download)
    plan = SimpleNamespace(
        deployment=SimpleNamespace(settings={}),
        space=SimpleNamespace(drafters=[Drafter("draft_model", "acme/draft")]),
        target=SimpleNamespace(name="acme/target", revision=None),
        site=SimpleNamespace(places=[]),
        incumbent=None,
    )
    with pytest.raises(InputError, match=r"acme/draft.*quota exceeded"):
        downloads.download_ahead(plan, 60, print)
