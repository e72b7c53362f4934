import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

from spectune.storage.database import open_engine, open_optuna_storage
from spectune.storage.errors import StorageError
from tests.stand_in.scenario import Behaviour
from tests.storage.round_trip import check_round_trip
from tests.studies import wait_until

pytestmark = pytest.mark.services

PASSWORD = "hunter2"
_database_numbers = itertools.count()


def address(sockets, database, password=PASSWORD):
    return f"postgresql://team:{password}@/{database}?host={sockets}"


def connects(url):
    try:
        open_engine(url).dispose()
    except StorageError:
        return False
    return True


@pytest.fixture(scope="module")
def sockets():
    """The folder of a server that listens on a Unix socket only."""
    debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb = shutil.which("initdb") or shutil.which("initdb", path=debian)
    assert initdb, "These tests need PostgreSQL: apt-get install postgresql"
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgresql") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "-D", "data", "-U", "team", "--pwfile=password", "-A", "scram-sha-256", "--no-sync"]
        subprocess.run(setup, cwd=folder, user=user, check=True)
        serve = [Path(initdb).with_name("postgres"), "-D", "data", "-h", "", "-k", folder, "-F"]
        with subprocess.Popen(serve, cwd=folder, user=user) as server:
            try:
                wait_until(lambda: connects(address(folder, "postgres")))
                yield folder
            finally:
                server.send_signal(signal.SIGINT)


def administer(sockets, statement):
    engine = open_engine(address(sockets, "postgres"))
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(sa.text(statement))
    engine.dispose()


@pytest.fixture
def url(sockets):
    name = f"study{next(_database_numbers)}"
    administer(sockets, f"CREATE DATABASE {name}")
    return address(sockets, name)


def test_a_launch_is_read_back_as_it_was_stored(url):
    check_round_trip(url)


def test_two_folders_share_a_database_and_each_resumes_its_own_study(study, url):
    study.set_scenario(Behaviour("ngram", slowdown=1000))
    process = study.start("--storage", url)
    try:
        wait_until(lambda: len(study.launches) == 2)
    finally:
        process.kill()
        process.wait()

    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    other = study.run("--storage", url, "--out", study.root / "other", "--json")
    assert '"speculative_config": null' in other.stdout
    other_launches = json.loads(other.stdout)["launches"]
    assert len(study.launches) == 2 + other_launches

    study.set_scenario(Behaviour("ngram", acceptance=0.95, draft_cost=0))
    resumed = study.run("--storage", url)
    assert "Resuming after 1 finished" in resumed.stderr
    assert (study.result.confirmed, study.result.speculative_config["method"]) == (True, "ngram")
    assert len(study.launches) == 2 + other_launches + study.result.launches - 1
    assert len(open_optuna_storage(url).get_all_studies()) == 2
    assert not list(study.root.rglob("study.db"))

    files = [path.read_bytes() for path in study.root.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in files)
    assert PASSWORD not in other.stdout + other.stderr + resumed.stdout + resumed.stderr


_FIRST_USER = """
import sys
from spectune.storage import database
for step in (database.open_engine, database.open_optuna_storage):
    print(flush=True)
    input()
    step(sys.argv[1])
"""


def test_first_users_who_arrive_together_do_not_collide(url):
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        users = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", _FIRST_USER, url], **pipes))
            for _ in range(3)
        ]
        for _ in ("our tables", "Optuna's"):
            assert [user.stdout.readline() for user in users] == ["\n"] * 3
            for user in users:
                print(file=user.stdin, flush=True)
        assert [user.wait(60) for user in users] == [0] * 3


@pytest.mark.parametrize(
    ("database", "password", "cause"),
    [
        ("postgres", f"not-{PASSWORD}", "password authentication failed"),
        ("missing", PASSWORD, "does not exist"),
        ("postgres", f"x@{PASSWORD}", "%40"),
    ],
)
def test_a_refusal_names_its_cause_and_not_the_password(study, sockets, database, password, cause):
    done = study.run("--storage", address(sockets, database, password), status=2)
    assert cause in done.stderr
    assert PASSWORD not in done.stdout + done.stderr


def stuck_in_its_second_launch(study, url):
    study.set_scenario(Behaviour("ngram", fault="hang_at_start"))
    process = study.start("--storage", url)
    wait_until(lambda: len(study.launches) == 2)
    return process


def test_a_database_that_goes_away_mid_run_is_named_and_the_run_resumes(study, sockets, url):
    name = sa.make_url(url).database
    process = stuck_in_its_second_launch(study, url)
    try:
        administer(sockets, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        administer(
            sockets, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        os.kill(study.launches[1]["pid"], signal.SIGKILL)
        assert process.wait(60) == 2, (study.root / "output.txt").read_text()
    finally:
        process.kill()
    output = (study.root / "output.txt").read_text()
    assert "not currently accepting connections" in output
    assert "Traceback" not in output
    assert PASSWORD not in output
    assert not study.living_servers()

    administer(sockets, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    assert "Resuming after 1 finished" in study.run("--storage", url).stderr


def test_connections_that_drop_during_a_launch_cost_nothing(study, sockets, url):
    name = sa.make_url(url).database
    process = stuck_in_its_second_launch(study, url)
    try:
        administer(
            sockets, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        os.kill(study.launches[1]["pid"], signal.SIGKILL)
        assert process.wait(60) == 0, (study.root / "output.txt").read_text()
    finally:
        process.kill()
    assert "Traceback" not in (study.root / "output.txt").read_text()
    assert [trial.status for trial in study.result.trials] == ["complete", "failed"]


def test_a_second_container_with_the_same_host_name_and_folder_is_refused(study, url):
    first = stuck_in_its_second_launch(study, url)
    try:
        # The second container has a folder of its own at the same path, so the folder's lock is not shared.
        study.out.rename(study.root / "first container's")
        study.set_scenario()
        assert "Another spectune is running this study" in study.run("--storage", url, status=2).stderr
        assert len(study.launches) == 2
    finally:
        first.kill()
        first.wait()
