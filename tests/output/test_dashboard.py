import contextlib
import http.client
import json
import os
import signal
import socket
import socketserver
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from urllib.parse import urlsplit

import pytest

from spectune.decide.parameters import Parameters
from spectune.errors import InputError
from spectune.output.dashboard import serve_dashboard
from spectune.output.dashboard_peer import peer_uid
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


def ask(address, path, method="GET", body=None, **headers):
    """The reply to one request, with no key but one in `path`."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        reply = connection.getresponse()
        reply.text = reply.read().decode()
    return reply


def key(address):
    return urlsplit(address).path


def cookie(address, **headers):
    return ask(address, key(address), **headers).headers["Set-Cookie"].partition(";")[0]


@contextlib.contextmanager
def account(uid):
    """Sockets that are opened meanwhile belong to `uid`."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as another account")
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


@contextlib.contextmanager
def forwarded(address):
    """The address as it is through `ssh -L` to another port."""
    port = urlsplit(address).port

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                threading.Thread(target=copy, args=(self.request, far), daemon=True).start()
                copy(far, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as tunnel:
        tunnel.daemon_threads = True
        threading.Thread(target=tunnel.serve_forever, daemon=True).start()
        yield address.replace(f":{port}/", f":{tunnel.server_address[1]}/")
        tunnel.shutdown()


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


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example:8080"},
        {"Host": ""},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
@pytest.mark.parametrize("path", ["api/studies/1", "dashboard"])
def test_foreign_host_or_origin_is_refused_even_with_the_key(address, path, headers):
    reply = ask(address, key(address) + path, **headers)
    assert (reply.status, reply.headers["Set-Cookie"]) == (403, None)


@pytest.mark.parametrize("host", ["localhost:9", "127.0.0.1:9", "[::1]:9", "localhost"])
def test_forwarded_port_works_by_its_cookie_among_others(address, host):
    cookies = f'theirs={{"a": 1}}; é; {cookie(address, Host=host)}'
    assert ask(address, "/api/studies/1", Host=host, Origin=f"http://{host}", Cookie=cookies).status == 200


@pytest.mark.parametrize(
    "path", ["/", "/api/studies", "/api/studies/1", "/csv/1", "/artifacts/1/1/0", "/%C3%A9/api/studies"]
)
def test_without_the_key_nothing_is_read(address, path):
    name = cookie(address).partition("=")[0]
    for headers in ({}, {"Cookie": f"{name}=guess"}):
        reply = ask(address, path, **headers)
        assert (reply.status, "whole address" in reply.text) == (403, True)


def test_printed_address_opens_without_cookies(address):
    assert "Optuna Dashboard" in fetch(address)[1]


def test_key_or_cookie_is_of_no_use_to_another_account(address):
    ours = cookie(address)
    assert key(address).strip("/") not in ours
    with account(54321):
        assert ask(address, "/api/studies/1", Cookie=ours).status == 403
        assert ask(address, f"{key(address)}api/studies/1").status == 403


def test_first_account_to_bring_the_key_is_admitted_beside_ours(folder, view):
    statuses = []
    with serving(folder) as address:
        with account(54322):
            assert ask(address, "/api/studies").status == 403
        for uid in (54321, 54322, 0, 54321):
            with account(uid):
                statuses.append(ask(address, f"{key(address)}api/studies").status)
    assert statuses == [200, 403, 200, 200]


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_INET6])
def test_peer_is_known_only_while_its_socket_is_open(family):
    if family == socket.AF_INET6 and not socket.has_dualstack_ipv6():
        pytest.skip("no IPv6")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(family) as client:
        host, port = server.getsockname()
        client.connect((host if family == socket.AF_INET else f"::ffff:{host}", port))
        ends = (host, client.getsockname()[1]), (host, port)
        assert peer_uid(*ends) == os.geteuid()
        client.close()
        assert peer_uid(*ends) is None


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("DELETE", "api/studies/1"),
        ("POST", "api/studies/1/rename"),
        ("POST", "api/artifacts/1/1"),
        ("POST", "api/trials/1/tell"),
        ("POST", "incompatible-rdb-schema"),
    ],
)
def test_study_cannot_be_changed_even_by_its_owner(address, method, path):
    assert ask(address, key(address) + path, method, '{"study_name": "renamed"}').status == 403
    assert json.loads(fetch(f"{address}api/studies/1")[1])["name"].startswith("earlier")


def test_owner_alone_can_write_a_note(address):
    note = json.dumps({"version": 1, "body": "Try again"})
    assert ask(address, "/api/studies/1/1/note", "PUT", note).status == 403
    assert ask(address, "/api/studies/1/1/note", "PUT", note, Cookie=cookie(address)).status == 204
    assert json.loads(fetch(f"{address}api/studies/1")[1])["trials"][0]["note"]["body"] == "Try again"


def test_artifact_is_text_whatever_the_database_says(address, folder):
    (folder / "artifacts/abc").write_text(MARKUP)
    record = {"artifact_id": "abc", "filename": "a.html", "mimetype": "text/html", "encoding": None}
    storage = open_optuna_storage(f"sqlite:///{folder}/study.db")
    storage.set_study_system_attr(1, "dashboard:artifacts:1:abc", json.dumps(record))
    reply = ask(address, f"{key(address)}artifacts/1/1/abc")
    assert (reply.text, reply.headers["Content-Type"]) == (MARKUP, "text/plain; charset=utf-8")
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert "Access-Control-Allow-Origin" not in reply.headers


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


@pytest.mark.services
def test_browser_keeps_two_dashboards_open_through_a_tunnel_as_localhost(address, folder, browser):
    with serving(folder) as second, forwarded(second) as tunnel, browser.new_context() as context:
        pages = [context.new_page(), context.new_page()]
        for page, printed in zip(pages, (address, tunnel), strict=True):
            page.goto(printed.replace("127.0.0.1", "localhost"))
        for page in pages:
            page.reload()
            page.get_by_text("later").wait_for()
            assert urlsplit(page.url).path == "/dashboard"
        save_note = """async () => (await fetch("/api/studies/1/note", {
            method: "PUT", headers: {"Content-Type": "application/json"}, body: '{"version": 1, "body": "a"}'
        })).status"""
        assert pages[1].evaluate(save_note) == 204


@pytest.mark.services
def test_page_without_the_key_says_what_to_open(address, tab):
    tab.page.goto(f"http://{urlsplit(address).netloc}/dashboard")
    tab.page.get_by_text("Open the whole address").first.wait_for()
    assert "later" not in tab.page.inner_text("body")
