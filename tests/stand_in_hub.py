"""A local stand-in for the Hugging Face Hub: model info, search and file downloads.

Subprocesses reach it through `hub.env`; this process does after `hub.patch(monkeypatch)`.
"""

import hashlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from huggingface_hub import constants, file_download, hf_hub_url


@dataclass
class Repository:
    files: dict[str, bytes]
    gated: bool = False
    tags: tuple[str, ...] = ()
    #: Sizes to report in place of the true ones.
    sizes: dict[str, int] = field(default_factory=dict)

    @property
    def commit(self):
        return hashlib.sha1(repr(self.files).encode()).hexdigest()


class StandInHub:
    def __init__(self, cache):
        self.cache = cache
        self.repositories = {}
        self.allows_search = True
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._server.server_activate()
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def env(self):
        return {
            "HF_ENDPOINT": self.url,
            "HF_HUB_CACHE": str(self.cache),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        }

    def patch(self, monkeypatch):
        # The client reads its environment once, on import.
        template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        for module in (constants, file_download):  # Older clients keep a copy.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(self.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        assert hf_hub_url("a/b", "c").startswith(self.url), "downloads would go to the real Hub"

    def add(self, name, config, files=None, **details):
        """Publishes a config with `files`, or else with one placeholder for weights."""
        files = {"model.safetensors": b"weights"} if files is None else files
        self.repositories[name] = Repository({"config.json": json.dumps(config).encode(), **files}, **details)
        return self.repositories[name]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append(f"{self.command} {self.path}")
        if url.path == "/api/models":
            return self._search(hub, {key: values[0] for key, values in parse_qs(url.query).items()})
        parts = unquote(url.path).removeprefix("/api/models").strip("/").split("/")
        name, revision = "/".join(parts[:2]), (parts[3:] or ["main"])[0]
        repository = hub.repositories.get(name)
        if repository is None:
            return self._send(404, headers={"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", repository.commit):
            return self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
        if url.path.startswith("/api/"):
            return self._describe(name, repository)
        return self._serve(repository, "/".join(parts[4:]))

    do_HEAD = do_GET

    def _search(self, hub, query):
        if not hub.allows_search:
            return self._send(403)
        owner = f"{query['author']}/" if "author" in query else ""
        names = (n for n in hub.repositories if n.startswith(owner) and query["search"].lower() in n.lower())
        return self._send(200, json.dumps([{"id": name} for name in names]).encode())

    def _describe(self, name, repository):
        files = [
            {"rfilename": file, "size": repository.sizes.get(file, len(content))}
            for file, content in repository.files.items()
        ]
        info = {"id": name, "sha": repository.commit, "tags": repository.tags, "siblings": files}
        return self._send(200, json.dumps(info).encode())

    def _serve(self, repository, filename):
        if repository.gated:
            return self._send(401, headers={"X-Error-Code": "GatedRepo"})
        if filename not in repository.files:
            return self._send(404, headers={"X-Error-Code": "EntryNotFound"})
        content = repository.files[filename]
        headers = {"X-Repo-Commit": repository.commit, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        return self._send(200, content, headers)

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
