"""Who may use the dashboard, and for what."""

import json
import os
import re
import secrets
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from spectune.output.dashboard_peer import peer_uid

#: Any port, because `ssh -L` may give the browser another.
_LOCAL_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::(\d+))?", re.IGNORECASE)
#: The page and its script are optuna-dashboard's own files, and hold nothing of a study.
_PUBLIC = ("/dashboard", "/static/", "/favicon.ico")
_NOTE = re.compile(r"/api/studies/\d+(?:/\d+)?/note")
#: A page on another port counts as the same site, so the browser sends our cookie with what it embeds.
_NOT_EMBEDDABLE = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "SAMEORIGIN",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
#: An artifact's type comes from a database that others may write to.
_AS_TEXT = {"Content-Type": "text/plain; charset=utf-8", "Content-Security-Policy": "sandbox"}


class OwnerOnly:
    """Serves `app` under `/KEY/`, and to a browser that has been there, by a cookie.

    Neither is enough alone: a browser hands its cookies to every port of a host, and a clicked address can
    stand in the process list. So both count only from our own account and from the first to bring the key,
    which is another when we run in a container.
    """

    def __init__(self, app: WSGIApplication) -> None:
        self.key = secrets.token_hex(16)
        self._app = app
        self._cookie_value = secrets.token_hex(16)
        self._first_uid: dict[str, int | None] = {}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Any:
        host = _LOCAL_HOST.fullmatch(environ.get("HTTP_HOST", ""))
        if not host or environ.get("HTTP_ORIGIN") not in (None, f"http://{host[0]}"):
            return _refuse(start_response, "The dashboard answers only its own page, on 127.0.0.1.")
        first, _, rest = environ["PATH_INFO"].removeprefix("/").partition("/")
        has_key = _same(first, self.key)
        path = environ["PATH_INFO"] = f"/{rest}" if has_key else environ["PATH_INFO"]
        # Named for the port, so that two dashboards keep a cookie each.
        cookie = f"spectune-{host[1] or 80}={self._cookie_value}"
        if has_key or not path.startswith(_PUBLIC):
            cookies = environ.get("HTTP_COOKIE", "").split(";")
            if not has_key and not any(_same(each.strip(), cookie) for each in cookies):
                return _refuse(start_response, "Open the whole address that `spectune dashboard` printed.")
            if not self._admit(peer_uid(*environ["spectune.connection"])):
                return _refuse(start_response, "Another account opened this dashboard first. Start it again.")
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD") and not _NOTE.fullmatch(path):
            return _refuse(start_response, "Only notes can be changed in spectune's dashboard.")

        ours = _NOT_EMBEDDABLE | (_AS_TEXT if path.startswith("/artifacts/") else {})
        if has_key:
            ours["Set-Cookie"] = f"{cookie}; Path=/; HttpOnly; SameSite=Lax"
        if has_key and path.startswith("/dashboard"):
            # The page finds its view by the path, which it knows only without the key.
            location = f"{quote(path)}?{environ['QUERY_STRING']}".removesuffix("?")
            start_response("302 Found", [*ours.items(), ("Location", location)])
            return []

        def start_with_our_headers(status: str, headers: list[tuple[str, str]], error: Any = None, /) -> Any:
            kept = [each for each in headers if each[0] not in (*ours, "Access-Control-Allow-Origin")]
            return start_response(status, [*kept, *ours.items()], error)

        return self._app(environ, start_with_our_headers)

    def _admit(self, uid: int | None) -> bool:
        # `setdefault` is atomic, so of two requests at once only one is the first.
        return uid in (self._first_uid.setdefault("uid", uid), os.geteuid())


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _refuse(start_response: StartResponse, reason: str) -> list[bytes]:
    """In the form of optuna-dashboard's errors, which its page shows."""
    start_response("403 Forbidden", [("Content-Type", "application/json")])
    return [json.dumps({"reason": reason}).encode()]
