"""Trouble on our side of the server, or on the machine, is named and is not the candidate's."""

import asyncio
import contextlib
import os
import resource
import stat
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from spectune.core.causes import Blame
from spectune.core.measurement import TrialError
from spectune.engine.bounded_log import MOST_BYTES
from spectune.engine.config_file import render_config
from spectune.engine.crash_log import CrashLog
from spectune.engine.metrics import read_metrics
from spectune.engine.server import ServerSpec, free_port
from spectune.profiles.profile import Load
from spectune.trial.client import Client, open_session
from spectune.trial.scratch import scratch_folder
from tests.engine.crash_logs import engine, trace
from tests.studies import wait_until
from tests.trial.trials import NGRAM, measure, pool, start

COUNTED = "vllm:generation_tokens_total 1\nvllm:time_to_first_token_seconds_count 1\n"
LIMIT_FILES = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))"


def patched(study, code, **env):
    """The stand-in, with `code` run first."""
    script = (
        f"import os, sys\nsys.path[0] = {str(Path(__file__).parents[2])!r}\n"
        "sys.stdout.reconfigure(line_buffering=True)\n"
        "from aiohttp import web\nfrom tests.stand_in import api, vllm\n"
        f"{code}\nsys.exit(vllm.main(sys.argv[1:]))"
    )
    config = render_config({"model": "m", "speculative-config": NGRAM.speculative_config})
    env |= {name: study.env[name] for name in ("STAND_IN_SCENARIO", "XDG_CACHE_HOME")}
    return ServerSpec((sys.executable, "-c", script), config, env, patience_s=1)


def answering(handler, response):
    return f"async def answer(self, _): return {response}\napi.Api.{handler} = answer"


def metrics_page(text):
    return answering("_metrics", f"web.Response(text={text})")


@pytest.mark.parametrize(
    ("code", "cause", "words"),
    [
        (answering("_metrics", "web.Response(status=404)"), "no_metrics", "HTTP 404"),
        (metrics_page(repr(COUNTED)), "no_metrics", "lacks vllm:spec_decode"),
        (metrics_page("api.metrics_page(api.Engine(self.launch))"), "no_metrics", "stood still"),
        (LIMIT_FILES, "open_file_limit", ""),
        (f"{LIMIT_FILES}; import uvloop; uvloop.install()", "open_file_limit", "may open 24 files"),
        (answering("_complete", "web.Response(status=500, text=os.strerror(28))"), "disk_full", "No space"),
        ("print('cc: error: Disk quota exceeded'); os.abort()", "disk_full", "quota"),
    ],
    ids=["404", "no series", "frozen", "files", "files on uvloop", "disk in a reply", "disk before a crash"],
)
def test_trouble_beyond_the_server_is_the_machines(study, code, cause, words):
    study.set_scenario(reply_tokens=8)
    code = f"import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n{code}"
    failure = measure(study, load=Load(32 if "NOFILE" in code else 2), server=patched(study, code)).failure
    assert (failure.cause, failure.blame) == (cause, Blame.MACHINE)
    assert words in failure.detail


def test_a_prompt_about_a_full_disk_does_not_excuse_a_failed_request(study):
    [[request]] = pool([0]).values()
    asking = replace(request, messages=({"role": "user", "content": f"Why {os.strerror(28)}?"},))
    server = patched(study, answering("_complete", "web.Response(status=500, text=os.strerror(28))"))
    assert measure(study, prompts={0: (asking,)}, server=server).failure.cause == "failed_requests"


@pytest.mark.parametrize(
    ("page", "words"),
    [("", "is empty"), ("<html>", "lacks"), (COUNTED.replace(" 1", " NaN"), "format")],
)
def test_a_page_without_counters_is_named(page, words):
    assert read_metrics(COUNTED, speculates=False)[0].generated == 1
    with pytest.raises(TrialError, match=words):
        read_metrics(page, speculates=False)


@pytest.mark.parametrize("number", [23, 24, 27, 28, 30, 122])
def test_a_server_that_the_machine_stops_is_not_blamed(number):
    log = CrashLog()
    for line in engine(*trace(f"OSError: [Errno {number}] {os.strerror(number)}")):
        log.read(line)
    assert log.cause_of_exit("crash_at_start", 1).blame is Blame.MACHINE


def test_a_client_that_is_out_of_files_says_so():
    async def fetch():
        async with open_session(f"http://127.0.0.1:{free_port()}", None) as session:
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            try:
                await Client(session, "m").counters()
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    with pytest.raises(TrialError) as raised:
        asyncio.run(fetch())
    assert raised.value.failure.cause == "open_file_limit"


def test_a_log_that_cannot_be_written_is_named(study):
    (study.root / "server.log").symlink_to("/dev/full")
    failure = measure(study, server=patched(study, "print('Loading'); import time; time.sleep(600)")).failure
    assert (failure.cause, failure.detail) == ("disk_full", f"{os.strerror(28)}: {study.root}/server.log")


def test_a_compile_cache_that_cannot_be_made_is_named(study):
    (study.root / "cache").touch()
    failure = measure(study, server=replace(patched(study, ""), cache_key="key")).failure
    assert (failure.cause, str(study.root / "cache") in failure.detail) == ("machine_error", True)


def test_an_error_of_spectunes_own_is_named_and_traced_in_the_log(study):
    failure = measure(study, server=replace(patched(study, ""), command=(None,))).failure
    assert (failure.cause, failure.blame, failure.detail[:12]) == ("own_error", Blame.MACHINE, "TypeError at")
    assert "Traceback" in (study.root / "server.log").read_text()


def test_the_log_is_bounded_private_and_without_the_environments_secrets(study, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "inherited-secret")
    code = "print(dict(os.environ))\nfor _ in range(100): print('x' * 100_000)\nsys.exit('The end')"
    server = patched(study, code, SIGNING_KEY="first-half\nsecond-half")
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0))
        measure(study, server=server)
    log = study.root / "server.log"
    text = log.read_text()
    assert (stat.S_IMODE(log.stat().st_mode), len(text) <= MOST_BYTES) == (0o600, True)
    assert "'AWS_SECRET_ACCESS_KEY': '[secret]'" in text
    assert ("-half" in text, text.endswith("The end\n")) == (False, True)


def test_the_scratch_folder_of_a_killed_trial_is_removed_and_no_other(study, monkeypatch):
    (temporary := study.root / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    study.set_scenario(start_delay_s=600)
    events = start(study).events()
    next(events)
    wait_until(lambda: study.launches)
    with scratch_folder():
        assert len(list(temporary.iterdir())) == 2
    psutil.Process(study.launches[0]["pid"]).parent().kill()
    list(events)
    (users := temporary / "spectune-scratch-1").mkdir()
    (users / "vllm.yaml").touch()
    with scratch_folder() as scratch:
        assert set(temporary.iterdir()) == {scratch, users}
