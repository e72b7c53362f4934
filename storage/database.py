"""Opening a study's database: Optuna's tables and ours, brought up to date."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import optuna
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from spectune.storage.errors import DamagedRowError, StorageError

_MIGRATION_LOCK = 0x73706563
#: Another @ after user:password@, unless it is in a value of the query.
_SECOND_AT = r"[\w+]+://[^:/]*:[^@]*@(?![^@]*\?[^@]*=).*@"
_DAMAGE = re.compile(r"malformed|not a database|no such (?:table|column)")
_RESTORE = "Restore it from a copy, or move it away to measure afresh"


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _parse(url: str) -> sa.URL:
    # No message repeats the text: it may hold a password.
    if re.match(_SECOND_AT, url):
        # The rest of the password would be read as the host, which is looked up and which errors show.
        raise StorageError("--storage has an @ in its password. Write it as %40.")
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise StorageError("--storage is not a URL such as postgresql://user@host/database.") from None
    if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return parsed.set(drivername="postgresql+psycopg", query={"connect_timeout": "15", **parsed.query})
    return parsed


def _shown(url: sa.URL) -> str:
    """The query is left out, since `password` is only one of the secrets that it can hold."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return str(url.set(drivername=url.get_backend_name(), query={}))


def _damaged(url: sa.URL, sign: str, remedy: str) -> StorageError:
    return StorageError(
        f"The database is damaged ({_shown(url)}: {sign}). {remedy}. Then run the same command again."
    )


def _unusable(url: sa.URL, error: BaseException) -> StorageError:
    cause = str(getattr(error, "orig", error)).partition("\n")[0]
    if _DAMAGE.search(cause):
        return _damaged(url, cause, _RESTORE)
    if "disk I/O error" in cause:
        # SQLite's words for a quota or a file-size limit as well.
        cause += " (is the disk full, or a quota or a limit on file size reached?)"
    elif "unable to open" in cause:
        cause += " (is its folder read-only or full, or the open-file limit reached?)"
    return StorageError(
        f"Cannot use the database {_shown(url)}: {cause}. Mend that and run the same command again, "
        "or change --storage or --out."
    )


@contextlib.contextmanager
def explaining_errors(url: sa.URL) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise StorageError(
            f"The driver is missing ({error}). For PostgreSQL, install spectune's `postgresql` extra "
            "and begin the URL with postgresql://."
        ) from None
    except CommandError:
        raise StorageError(f"{_shown(url)} was written by a newer spectune. Upgrade spectune.") from None
    except (sa.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError, RuntimeError) as error:
        raise _unusable(url, error.__cause__ or error) from None


@contextlib.contextmanager
def reading_rows(url: sa.URL, remedy: str = _RESTORE) -> Iterator[None]:
    """For code that trusts what it reads, and so can fail in any way on a damaged row."""
    try:
        yield
    except StorageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
        raise DamagedRowError(*_damaged(url, f"a row gives {type(error).__name__}", remedy).args) from None


def _check_file(connection: sa.Connection) -> None:
    """Fail now, not when the first launch has ended and cannot be stored."""
    *_, file = connection.exec_driver_sql("PRAGMA database_list").fetchall()[0]
    # SQLite fills a last page that was cut with zeros.
    if file and Path(file).stat().st_size % connection.exec_driver_sql("PRAGMA page_size").scalar_one():
        raise _damaged(connection.engine.url, "its end is missing", _RESTORE)
    if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
        raise _damaged(connection.engine.url, "it fails SQLite's check", _RESTORE)
    # Only a write shows that the file or its folder is read-only.
    version = connection.exec_driver_sql("PRAGMA user_version").scalar()
    connection.exec_driver_sql(f"PRAGMA user_version = {version}")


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
                _check_file(connection)
            _wait_for_other_users(connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    return engine


def open_optuna_storage(url: str) -> optuna.storages.RDBStorage:
    parsed = _parse(url)
    with explaining_errors(parsed), sa.create_engine(parsed, poolclass=sa.NullPool).begin() as connection:
        # Optuna looks for its tables and then creates them, with no lock of its own.
        _wait_for_other_users(connection)
        storage = optuna.storages.RDBStorage(
            parsed.render_as_string(hide_password=False), engine_kwargs={"pool_pre_ping": True}
        )

    @sa.event.listens_for(storage.engine, "handle_error")
    def explain(context: sa.engine.ExceptionContext) -> None:
        # Optuna would blame the data. It deals with duplicates itself, and the pool with a failed ping.
        error = context.sqlalchemy_exception
        if error and not isinstance(error, sa.exc.IntegrityError) and not context.is_pre_ping:
            raise _unusable(parsed, error)

    return storage


@contextlib.contextmanager
def sole_writer(engine: sa.Engine, owner: str) -> Iterator[None]:
    """Keeps out a second run of the owner's that the folder's lock cannot see, as in another container."""
    if engine.dialect.name != "postgresql":
        yield
        return
    with explaining_errors(engine.url):
        connection = engine.connect()
    try:
        with explaining_errors(engine.url):
            # So that the server lets go in about a minute, not in two hours, if this machine loses power.
            connection.exec_driver_sql("SET LOCAL tcp_keepalives_idle = 30")
            connection.exec_driver_sql("SET LOCAL tcp_keepalives_interval = 3")
            lock = sa.func.pg_try_advisory_xact_lock(sa.func.hashtextextended(owner, 0))
            if not connection.scalar(sa.select(lock)):
                raise StorageError(
                    f"Another spectune is running this study ({owner}) in {_shown(engine.url)}. "
                    "Wait for it, or choose another --out."
                )
        yield
    finally:
        # Dropped without a rollback, which would fail if the server has restarted since.
        connection.invalidate()
        connection.close()
