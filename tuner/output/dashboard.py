"""optuna-dashboard over a study."""

import contextlib
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from optuna.artifacts import FileSystemArtifactStore

from spectune.errors import InputError
from spectune.output.dashboard_access import OwnerOnly
from spectune.storage.database import open_optuna_storage, sqlite_url

HOST = "127.0.0.1"


class _Server(ThreadingMixIn, WSGIServer):
    """Threaded, because a browser's idle connection would block a plain server."""

    daemon_threads = True


class _Handler(WSGIRequestHandler):
    def get_environ(self) -> dict[str, Any]:
        return super().get_environ() | {
            "spectune.connection": (self.client_address, self.server.server_address)
        }

    def log_message(self, format: str, *args: Any) -> None:
        """The page polls, so a line for each request would bury the address."""


def serve_dashboard(folder: Path, storage_url: str | None, port: int) -> None:
    """Serve until interrupted. Port 0 takes any free port."""
    from optuna_dashboard import wsgi

    database = folder / "study.db"
    if storage_url is None and not database.is_file():
        raise InputError(
            f"There is no study.db in {folder}. Give the --out folder of `spectune optimize`, "
            "and its --storage if it had one."
        )
    storage = open_optuna_storage(storage_url or sqlite_url(database))
    if not storage.get_all_studies():
        raise InputError("The database holds no study yet. Start `spectune optimize`, then try again.")
    try:
        server = _Server((HOST, port), _Handler)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from error
    with server, contextlib.suppress(KeyboardInterrupt):
        app = OwnerOnly(wsgi(storage, artifact_store=FileSystemArtifactStore(folder / "artifacts")))
        server.set_app(app)
        print(f"Dashboard: http://{HOST}:{server.server_port}/{app.key}/ (Ctrl-C stops it)", flush=True)
        server.serve_forever()
