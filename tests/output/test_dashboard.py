import contextlib
import json
import signal
import socket
import sqlite3
import subprocess
import sys
import urllib.request

import pytest

from spectune.decide.parameters import Parameters
from spectune.errors import InputError
from spectune.output.dashboard import serve_dashboard
from spectune.output.export import export
from spectune.output.optuna_view import OptunaView
from spectune.storage.database import open_optuna_storage
from tests.output.results import DFLASH, EAGLE, MARKUP, candidates_of, no_gain, result, trial
from tests.storage.released_study import RECORDINGS

SERVE = """
import pathlib, signal, sys
from spectune.output.dashboard import serve_dashboard
signal.signal(signal.SIGINT, signal.default_int_handler)
serve_dashboard(pathlib.Path(sys.argv[1]), None, 0)
"""


def show(view, study):
    view.show(study, candidates_of(study), {})


def fetch(url):
    with urllib.request.urlopen(url) as reply:
        return reply.headers.get_content_type(), reply.read().decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my study")


@pytest.fixture(scope="module")
def view(folder):
    """Of the second study of its database."""
    (folder / "logs").mkdir()
    (folder / "logs/1.log").write_text(f"log {MARKUP}")
    storage = open_optuna_storage(f"sqlite:///{folder}/study.db")
    for name in ("earlier", "later"):
        view = OptunaView(storage, name, Parameters([EAGLE, DFLASH], []), folder)
        show(view, result([trial(0), trial(1, EAGLE, 3, 1.5, reason=MARKUP)], 1, finished=False))
    return view


@contextlib.contextmanager
def serving(folder):
    with subprocess.Popen([sys.executable, "-c", SERVE, folder], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


@pytest.fixture(scope="module")
def address(folder, view):
    with serving(folder) as address:
        yield address


def test_running_dashboard_follows_the_study_and_serves_its_files(address, view):
    assert address.startswith("http://127.0.0.1:")
    study = no_gain()
    study.trials[1].reason = MARKUP
    show(view, study)
    detail = json.loads(fetch(f"{address}api/studies/2")[1])
    assert [best["number"] for best in detail["best_trials"]] == [0]
    shown = detail["trials"][1]
    assert (shown["state"], shown["values"]) == ("Pruned", [1.3])
    files = {
        artifact["filename"]: fetch(f"{address}artifacts/2/{shown['trial_id']}/{artifact['artifact_id']}")
        for artifact in shown["artifacts"]
    }
    assert files == {
        "server.log": ("text/plain", f"log {MARKUP}"),
        "vllm.yaml": ("text/plain", export(study, "yaml", trial=1)),
    }


def test_released_study_opens_whole_without_a_resume(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "study.db")) as database:
        database.executescript((RECORDINGS / "0.1.0/study.sql").read_text())
    with serving(tmp_path) as address:
        detail = json.loads(fetch(f"{address}api/studies/1")[1])
    assert [(each["state"], len(each["artifacts"])) for each in detail["trials"]] == [
        ("Complete", 2),
        ("Complete", 2),
        ("Pruned", 2),
        ("Fail", 1),
    ]
    assert [best["number"] for best in detail["best_trials"]] == [1]


def test_folder_with_no_study_is_refused_and_left_empty(tmp_path):
    with pytest.raises(InputError, match=r"no study\.db"):
        serve_dashboard(tmp_path, None, 0)
    assert not list(tmp_path.iterdir())


def test_database_with_no_study_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no study"):
        serve_dashboard(tmp_path, f"sqlite:///{tmp_path}/other.db", 0)


def test_taken_port_is_refused(folder, view):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        serve_dashboard(folder, None, taken.getsockname()[1])


@pytest.mark.services
def test_dashboard_shows_a_trial_in_a_browser(address, tab):
    tab.page.goto(f"{address}dashboard/studies/2/trials?numbers=1")
    tab.page.get_by_text("server.log").wait_for()
    text = tab.page.inner_text("body")
    for words in ("vllm.yaml", "num_speculative_tokens", MARKUP):
        assert words in text
    assert tab.errors == []
