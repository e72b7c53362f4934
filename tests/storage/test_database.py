import contextlib
import sqlite3
from pathlib import Path

import optuna
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from spectune.storage.database import open_engine, open_optuna_storage, reading_rows, sqlite_url
from spectune.storage.errors import StorageError
from spectune.storage.experiment import open_experiment
from spectune.storage.tables import Base
from tests.storage.round_trip import check_round_trip


@pytest.fixture
def url(tmp_path):
    folder = tmp_path / "an odd%20name?"
    folder.mkdir()
    return sqlite_url(folder / "study.db")


def test_migrations_build_the_tables_beside_optunas(url, tmp_path):
    open_optuna_storage(url).create_new_study([])
    with open_engine(url).connect() as connection:
        ours = {"include_name": lambda name, kind, _: kind != "table" or name in Base.metadata.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), Base.metadata) == []
    assert len(open_optuna_storage(url).get_all_studies()) == 1
    assert (tmp_path / "an odd%20name?" / "study.db").exists()


def test_experiments_are_kept_apart_by_conditions_and_owner(url):
    engine = open_engine(url)
    launch = {"number": 4, "stage": "search", "candidate": {}, "measurement": {"runs": []}, "place": ""}
    open_experiment(engine, "", {"version": (1, 2)}).add_launch(launch)
    assert open_experiment(engine, "", {"version": (1, 2)}).launches() == [launch]
    other = open_experiment(engine, "", {"version": 3})
    assert (other.launches(), other.next_number, other.earlier_conditions) == ([], 5, {"version": [1, 2]})
    assert open_experiment(engine, "someone else", {"version": (1, 2)}).launches() == []


def test_a_launch_comes_back_whole_and_its_acceptance_has_a_table(url):
    check_round_trip(url)


def test_a_newer_database_is_refused(url):
    with open_engine(url).begin() as connection:
        connection.execute(sa.text("UPDATE spectune_alembic_version SET version_num = '9999'"))
    with pytest.raises(StorageError, match="newer spectune"):
        open_engine(url)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    path = tmp_path / "study.db"
    path.write_text("notes " * 100)
    with pytest.raises(StorageError, match="not a database"):
        open_engine(sqlite_url(path))
    assert path.read_text() == "notes " * 100


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:-100], lambda data: data[:-4096] + b"x" * 4096],
)
def test_a_damaged_file_is_named_as_it_is_opened(url, damage):
    engine = open_engine(url)
    engine.dispose()
    path = Path(engine.url.database)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StorageError, match=r"damaged .*study\.db.*Restore it"):
        open_engine(url)


def test_a_database_that_cannot_be_written_is_named_as_it_is_opened(tmp_path):
    path = tmp_path / "study.db"
    open_engine(sqlite_url(path)).dispose()
    with pytest.raises(StorageError, match="readonly"):
        open_engine(f"sqlite:///file:{path}?mode=ro&uri=true")
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StorageError, match="locked"):
            open_engine(f"{sqlite_url(path)}?timeout=0")


def test_a_row_that_is_no_json_is_named(url):
    engine = open_engine(url)
    open_experiment(engine, "", {})
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE spectune_experiments SET conditions = '{'")
    with pytest.raises(StorageError, match="damaged"), reading_rows(engine.url):
        open_experiment(engine, "", {})


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://me:hunter2@/db?host={}", "Cannot use"),
        ("postgresql://me@/db?host={}&password=hunter2", "Cannot use"),
        ("postgresql://me@/db?host={}&sslpassword=hunter2", "Cannot use"),
        ("postgresql://me:hunter2@/db?host={}&application_name=me@team", "Cannot use"),
        ("postgresql://me:x@/hunter2?y@/db?host={}", "%40"),
        ("postgresql://me:x@/hunter2=y@/db?host={}", "%40"),
        ("postgresql:/me:hunter2@{}", "not a URL"),
    ],
)
def test_errors_hold_no_password(form, cause, tmp_path):
    with pytest.raises(StorageError, match=cause) as error:
        open_engine(form.format(tmp_path))
    assert "hunter2" not in str(error.value)


def test_a_database_that_fails_under_optuna_is_named(url):
    storage = open_optuna_storage(url)
    storage.create_new_study([], "first")
    with pytest.raises(optuna.exceptions.DuplicatedStudyError):
        storage.create_new_study([], "first")
    Path(storage.engine.url.database).write_text("notes " * 100)
    with pytest.raises(StorageError, match=r"study\.db: file is not a database"):
        storage.create_new_study([], "second")
