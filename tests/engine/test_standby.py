"""A small imitation of vLLM's start, run with the real hook."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from spectune.engine.head_start import HeadStart

MAIN = """
import gc, json, multiprocessing, os, resource, sys

def main():
    os.environ["THREADS"] = "3"
    os.environ.pop("DROPPED", None)
    resource.setrlimit(resource.RLIMIT_NOFILE, (777, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    sys.path.insert(0, "/vendored")
    exec(os.environ.get("BEFORE_SPAWN", ""))
    from vllm.v1.engine.core import run
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    engine = context.Process(target=run, args=(theirs,))
    engine.start()
    theirs.close()
    report = ours.recv()
    engine.join()
    print(json.dumps(report | {"status": engine.exitcode, "server_collects": gc.isenabled()}))

if __name__ == "__main__":
    main()
"""
CORE = """
import gc, multiprocessing, os, resource, sys

IS_EARLY = multiprocessing.current_process().name == "MainProcess"
if IS_EARLY and sys.orig_argv[-1] == "--multiprocessing-fork":
    exec(os.environ.get("IN_STANDBY", ""))
AT_IMPORT = {"env": dict(os.environ), "path": sys.path[0], "main_ran": "WRAPPED" in os.environ}
KEPT = [open(os.devnull) for _ in range(9)]

def run(pipe):
    del AT_IMPORT["env"]["PYTHONPATH"]
    pipe.send(AT_IMPORT | {
        "is_early": IS_EARLY,
        "files": len(os.listdir("/proc/self/fd")),
        "limit": resource.getrlimit(resource.RLIMIT_NOFILE),
        "collector": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), len(gc.callbacks)],
        "site": getattr(sys.modules.get("sitecustomize"), "OWNER", None),
    })
    sys.exit(7)
"""
FILES = {
    "vllm/__init__.py": "",
    "vllm/main.py": MAIN,
    "vllm/v1/engine/core.py": CORE,
    "sitecustomize.py": "OWNER = 'user'",
    "execs.py": "import os, sys; os.execv(sys.executable, [sys.executable, '-m', 'vllm.main', 'serve'])",
    "wraps.py": "import os\nif __name__ != '__main__': os.environ['WRAPPED'] = '1'\n"
    "from vllm.main import main\nif __name__ == '__main__': main()",
}


@pytest.fixture
def launch(tmp_path):
    for name, text in FILES.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(script="execs.py", likenesses=("any",), private=(), **variables):
        env = {"PYTHONPATH": str(tmp_path / "site"), "DROPPED": "1", **variables}
        head_start = HeadStart(Path(tempfile.mkdtemp(dir=tmp_path)), tmp_path / "records", likenesses)
        command = [sys.executable, tmp_path / "site" / script, "serve"]
        # The output ends only when every process has.
        done = subprocess.run(command, env=env | head_start.install(env), capture_output=True, timeout=60)
        assert done.stderr == b""
        head_start.learn(private)
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("script", ["execs.py", "wraps.py"])
def test_from_the_second_launch_the_engine_imports_early_and_is_otherwise_the_same(launch, script):
    plain = launch(script, SPECTUNE_PLAIN_LAUNCH="1")
    del plain["env"]["SPECTUNE_PLAIN_LAUNCH"]
    assert (plain["status"], plain["site"], plain["is_early"]) == (7, "user", False)
    assert launch(script) == plain
    assert launch(script) == plain | {"is_early": True}


@pytest.mark.parametrize(
    "variables",
    [
        {"BEFORE_SPAWN": "os.putenv('SET_BY_A_LIBRARY', '1')"},
        {"BEFORE_SPAWN": "os.chdir('/')"},
        {"BEFORE_SPAWN": "sys.warnoptions.append('ignore')"},
        {"BEFORE_SPAWN": "kept = [os.open('/', 0) for _ in range(300)]"},
        {"IN_STANDBY": "raise ImportError"},
        {"IN_STANDBY": "os.kill(os.getpid(), 9)"},
    ],
)
def test_a_standby_that_differs_or_fails_is_not_used(launch, variables):
    launch()
    engine = launch(**variables)
    assert (engine["is_early"], engine["status"]) == (False, 7)


def test_launches_that_differ_each_keep_their_own_changes(launch):
    other = {"likenesses": ("other", "any"), "BEFORE_SPAWN": "os.environ['THREADS'] = '4'"}
    launch(likenesses=("first", "any"))
    assert launch(likenesses=("new", "any"))["is_early"]
    assert not launch(**other)["is_early"]
    assert launch(likenesses=("first", "any"))["is_early"]
    engine = launch(**other)
    assert (engine["is_early"], engine["env"]["THREADS"]) == (True, "4")


@pytest.mark.parametrize("name", ["HF_TOKEN", "COPIED"])
def test_a_secret_is_never_stored(launch, tmp_path, name):
    launch(private=["hush-hush"] * (name == "COPIED"), BEFORE_SPAWN=f"os.environ['{name}'] = 'hush-hush'")
    [record] = (tmp_path / "records").iterdir()
    assert (record.read_text(), record.stat().st_mode & 0o777) == ("null", 0o600)


def test_a_server_that_never_spawns_gets_its_collector_back_and_loses_its_standby(launch, tmp_path):
    launch()
    when_ready = "os.unlink(os.environ['PYTHONPATH'].split(':')[0] + '/expected.json'); os.wait()"
    report = "print(json.dumps([paused, gc.isenabled()])); sys.exit()"
    code = f"paused = not gc.isenabled(); gc.collect(); {when_ready}; {report}"
    assert launch(BEFORE_SPAWN=code) == [True, True]


def test_a_server_that_does_not_import_vllm_is_left_alone(tmp_path):
    head_start = HeadStart(tmp_path, tmp_path / "records", ["any"])
    env = head_start.install({})
    assert os.pathsep not in env["PYTHONPATH"]
    subprocess.run([sys.executable, "-c", "import gc; assert gc.isenabled()", "serve"], env=env, check=True)
    head_start.learn([])
    assert not (tmp_path / "records").exists()
