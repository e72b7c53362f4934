"""Opening a study's database: Optuna's tables and ours, brought up to date."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import optuna
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from spectune.storage.errors import StorageError

_MIGRATION_LOCK = 0x73706563


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        # The text is left out: it may hold a password.
        raise StorageError("--storage is not a URL such as postgresql://user@host/database.") from None
    if parsed.password and "@" in f"{parsed.host}{parsed.database}":
        # The rest of the password was read as the host, which errors show.
        raise StorageError("--storage has an @ in its password. Write it as %40.")
    if parsed.drivername in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg", query={"connect_timeout": "15", **parsed.query})
    return parsed


@contextlib.contextmanager
def explaining_errors(url: sa.URL) -> Iterator[None]:
    shown = url.database if url.get_backend_name() == "sqlite" else url.difference_update_query(["password"])
    try:
        yield
    except ImportError as error:
        raise StorageError(
            f"The driver is missing ({error}). For PostgreSQL, install spectune's `postgresql` extra."
        ) from None
    except CommandError:
        raise StorageError(f"{shown} was written by a newer spectune. Upgrade spectune.") from None
    except (sa.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError, RuntimeError) as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        raise StorageError(f"Cannot use the database {shown}: {cause}. Check --storage or --out.") from None


def _wait_for_other_users(connection: sa.Connection) -> None:
    """Until this transaction ends, no other spectune creates or changes tables."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def open_engine(url: str) -> sa.Engine:
    parsed = _parse(url)
    with explaining_errors(parsed):
        # A launch can outlast a server's limit on idle connections.
        engine = sa.create_engine(parsed, pool_pre_ping=True)
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        with engine.begin() as connection:
            # One transaction, so that a kill or a second user cannot leave half a schema.
            if engine.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            _wait_for_other_users(connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    return engine


def open_optuna_storage(url: str) -> optuna.storages.RDBStorage:
    parsed = _parse(url)
    with explaining_errors(parsed), sa.create_engine(parsed, poolclass=sa.NullPool).begin() as connection:
        # Optuna looks for its tables and then creates them, with no lock of its own.
        _wait_for_other_users(connection)
        return optuna.storages.RDBStorage(
            parsed.render_as_string(hide_password=False), engine_kwargs={"pool_pre_ping": True}
        )
