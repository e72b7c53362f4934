import json
import signal
import socket
import subprocess
import sys
import urllib.request

import optuna
import pytest

from spectune.errors import InputError
from spectune.output.dashboard import attach_artifacts, serve_dashboard
from spectune.storage.database import open_optuna_storage
from tests.output.results import MARKUP

SERVE = """
import pathlib, signal, sys
from spectune.output.dashboard import serve_dashboard
signal.signal(signal.SIGINT, signal.default_int_handler)
serve_dashboard(pathlib.Path(sys.argv[1]), None, 0)
"""


def add_trial(study, folder):
    trial = study.ask()
    trial.suggest_int("num_speculative_tokens", 1, 7)
    trial.set_user_attr("reason", MARKUP)
    (folder / "1.log").write_text(f"log {MARKUP}")
    files = {"server.log": folder / "1.log", "vllm.yaml": "model: m\n"}
    attach_artifacts(study._storage, study.tell(trial, 1.5), folder, files)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my study")


@pytest.fixture(scope="module")
def study(folder):
    """The second study of its database."""
    storage = open_optuna_storage(f"sqlite:///{folder}/study.db")
    for name in ("earlier", "later"):
        study = optuna.create_study(storage=storage, study_name=name)
        add_trial(study, folder)
    return study


@pytest.fixture(scope="module")
def address(folder, study):
    with subprocess.Popen([sys.executable, "-c", SERVE, folder], stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[1]
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


def test_trials_added_during_a_run_show_with_their_files(address, study, folder):
    assert address.startswith("http://127.0.0.1:")
    add_trial(study, folder)
    with urllib.request.urlopen(f"{address}api/studies/2") as reply:
        trial = json.load(reply)["trials"][-1]
    assert trial["number"] == 1
    contents = {}
    for artifact in trial["artifacts"]:
        url = f"{address}artifacts/2/{trial['trial_id']}/{artifact['artifact_id']}"
        with urllib.request.urlopen(url) as reply:
            assert reply.headers.get_content_type() == "text/plain"
            contents[artifact["filename"]] = reply.read().decode()
    assert contents == {"server.log": f"log {MARKUP}", "vllm.yaml": "model: m\n"}


def test_folder_with_no_study_is_refused_and_left_empty(tmp_path):
    with pytest.raises(InputError, match=r"no study\.db"):
        serve_dashboard(tmp_path, None, 0)
    assert not list(tmp_path.iterdir())


def test_database_with_no_study_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no study"):
        serve_dashboard(tmp_path, f"sqlite:///{tmp_path}/other.db", 0)


def test_taken_port_is_refused(folder, study):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        serve_dashboard(folder, None, taken.getsockname()[1])


@pytest.mark.services
def test_dashboard_shows_a_trial_in_a_browser(address, tab):
    tab.page.goto(f"{address}dashboard/studies/2/trials?numbers=0")
    tab.page.get_by_text("server.log").wait_for()
    text = tab.page.inner_text("body")
    for words in ("vllm.yaml", "num_speculative_tokens", MARKUP):
        assert words in text
    assert tab.errors == []
