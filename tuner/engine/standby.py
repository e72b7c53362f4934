"""Lets vLLM's engine process do its imports while the API server does its own, instead of afterwards.

It runs inside vLLM, copied to `sitecustomize.py`, so it imports nothing of spectune. `head_start` is the
other end of its two files. The API server changes its environment before it spawns the engine, and libraries
read that as they load. So a standby process is started with the changes that an earlier launch made, and it
becomes the engine only if they prove to be exactly this launch's.
"""

# A wrapper's Python, which may be an old one, reads this file too.
from __future__ import annotations

import contextlib
import gc
import json
import os
import resource
import select
import socket
import sys
from collections.abc import Callable, Sequence
from importlib import import_module, machinery, util
from pathlib import Path
from typing import Any

EXPECTED_NAME, SEEN_NAME = "expected.json", "seen.json"
_FOLDER = Path(__file__).parent
#: The last argument of a process that `multiprocessing` spawns.
_SPAWNED = "--multiprocessing-fork"
#: A spawned process must have its files under its parent's numbers, so the standby keeps these free.
_KEPT_DESCRIPTORS = 256


class _ImportWatch:
    """Acts when vLLM is first imported. A wrapper that only hands over to vLLM never gets that far."""

    def find_spec(self, name: str, *_: object) -> None:
        if name != "vllm":
            return
        # The import is going through the old list, which must not shift.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        with contextlib.suppress(Exception):
            if sys.orig_argv[-1] == _SPAWNED:
                _before_start_of_work(_pause_collector())
            elif sys.argv[1:2] == ["serve"] and util.find_spec("vllm"):
                _Server().watch_spawns()


def _pause_collector() -> Callable[[], None]:
    """Imports leave little garbage, and looking for it takes a fifth of their time."""

    def resume(*_: object) -> None:
        if resume in gc.callbacks:
            gc.callbacks.remove(resume)
            gc.enable()

    def resume_with_all_old() -> None:
        if resume in gc.callbacks and not gc.get_freeze_count():
            # Or each generation's next collection would go through all that was imported.
            gc.freeze()
            gc.unfreeze()
        resume()

    if gc.isenabled():
        gc.disable()
        # Whatever else happens, vLLM collects once before it serves.
        gc.callbacks.append(resume)
        os.register_at_fork(before=resume)
    return resume_with_all_old


def _before_start_of_work(action: Callable[[], None]) -> None:
    process: Any = import_module("multiprocessing.process").BaseProcess
    usual = process._bootstrap

    def bootstrap(*args: Any, **kwargs: Any) -> Any:
        process._bootstrap = usual
        action()
        return usual(*args, **kwargs)

    process._bootstrap = bootstrap


def _environment() -> dict[str, str]:
    """What a child inherits. `os.environ` misses what C libraries have set."""
    import ctypes

    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    found: dict[str, str] = {}
    index = 0
    while entry := entries[index]:
        name, _, value = os.fsdecode(entry).partition("=")
        found.setdefault(name, value)
        index += 1
    return found


def _inherited_state() -> list[object]:
    """Less the limit on open files, which vLLM raises and which can be handed on later."""
    kinds = [name for name in dir(resource) if name.startswith("RLIMIT_") and not name.endswith("OFILE")]
    limits = [resource.getrlimit(getattr(resource, kind)) for kind in kinds]
    return [os.getpid(), Path.cwd(), os.sched_getaffinity(0), os.nice(0), limits]


def _main_module() -> dict[str, str]:
    """As `multiprocessing` names it to a child, which runs it before all else."""
    main = sys.modules["__main__"]
    if main.__spec__:
        return {"init_main_from_name": main.__spec__.name}
    if sys.argv[0] == "-m":
        # Python is still importing the packages above it.
        return {"init_main_from_name": sys.orig_argv[-len(sys.argv)]}
    path = getattr(main, "__file__", None)
    return {"init_main_from_path": os.path.normpath(Path(path).absolute())} if path else {}


class _Server:
    """The `vllm serve` process, from its first import of vLLM to its first spawn."""

    def __init__(self) -> None:
        self._util: Any = import_module("multiprocessing.util")
        self._usual_spawn: Callable[..., int] = self._util.spawnv_passfds
        self._python = [sys.executable, *self._util._args_from_interpreter_flags()]
        self._env, self._path, self._state = _environment(), sys.path.copy(), _inherited_state()
        self._main = _main_module()
        self._expected = json.loads((_FOLDER / EXPECTED_NAME).read_bytes())
        self._standby: tuple[int, socket.socket] | None = None

    def watch_spawns(self) -> None:
        (_FOLDER / SEEN_NAME).write_text("null")
        self._resume_collector = _pause_collector()
        self._util.spawnv_passfds = self._spawn
        if self._expected:
            env = {**self._env, **self._expected["env"]}
            env = {name: value for name, value in env.items() if value is not None}
            start = {"sys_path": self._expected["path"] + self._path, "sys_argv": sys.argv, **self._main}
            ours, theirs = socket.socketpair()
            with theirs:
                theirs.set_inheritable(True)
                command = [*self._python, __file__, str(theirs.fileno()), json.dumps(start), _SPAWNED]
                self._standby = os.posix_spawn(sys.executable, command, env), ours

    def _spawn(self, program: bytes | str, command: Sequence[bytes | str], descriptors: Sequence[int]) -> int:
        if command[-1] != _SPAWNED:
            return self._usual_spawn(program, command, descriptors)
        self._util.spawnv_passfds = self._usual_spawn
        self._resume_collector()
        with contextlib.suppress(Exception):
            *python, code, _ = map(os.fsdecode, command)
            seen = self._changes() if python == [*self._python, "-c"] else None
            (_FOLDER / SEEN_NAME).write_text(json.dumps(seen))
            if self._standby and seen == self._expected:
                pid, channel = self._standby
                resource.prlimit(pid, resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE))
                numbers = sorted(set(map(int, descriptors)))
                socket.send_fds(channel, [json.dumps([code, numbers]).encode()], numbers)
                if channel.recv(1):
                    channel.close()
                    return pid
        if self._standby:
            pid, channel = self._standby
            # It ends once its imports have. Killed in them, it could leave the lock of a kernel's build.
            with contextlib.suppress(OSError), channel:
                channel.shutdown(socket.SHUT_RDWR)
                os.waitpid(pid, 0)
        return self._usual_spawn(program, command, descriptors)

    def _changes(self) -> dict[str, Any] | None:
        """What a child would start with now and not at first. None if no standby could be given it."""
        env, front = _environment(), sys.path.index(self._path[0])
        is_path_kept = sys.path[front : front + len(self._path)] == self._path
        if not is_path_kept or (_inherited_state(), _main_module()) != (self._state, self._main):
            return None
        changed = {name: env.get(name) for name in {*env, *self._env} if env.get(name) != self._env.get(name)}
        return {"env": changed, "path": sys.path[:front]}


def _stand_by(channel: socket.socket, start: dict[str, Any]) -> str:
    """Import the engine, and wait for a spawn. Returns the code that the spawned process was to run."""
    spawn: Any = import_module("multiprocessing.spawn")
    channel.set_inheritable(False)
    kept = [os.open(os.devnull, os.O_RDONLY)]
    while kept[-1] < _KEPT_DESCRIPTORS:
        kept.append(os.dup(kept[0]))
    first_path, usual_prepare = start["sys_path"].copy(), spawn.prepare
    spawn.process.current_process()._inheriting = True
    usual_prepare(start)
    import_module("vllm.v1.engine.core")

    while not select.select([channel], [], [], 0.2)[0]:
        # It is removed when the server is ready.
        (_FOLDER / EXPECTED_NAME).stat()
    message, received, _, _ = socket.recv_fds(channel, 1 << 16, _KEPT_DESCRIPTORS)
    code, numbers = json.loads(message)
    for index, number in enumerate(numbers):
        kept.remove(number)
        os.dup2(received[index], number)
    for descriptor in (*kept, *received):
        os.close(descriptor)

    def prepare(data: dict[str, Any]) -> None:
        """The main module has run, and what the imports added to the path must stay on it."""
        added = [entry for entry in sys.path if entry not in (*first_path, *data["sys_path"])]
        rest = {name: value for name, value in data.items() if not name.startswith("init_main")}
        usual_prepare({**rest, "sys_path": data["sys_path"] + added})

    spawn.prepare = prepare
    with channel:
        channel.sendall(b"!")
    return str(code)


def _run_shadowed_file() -> None:
    others = [entry for entry in sys.path if Path(entry) != _FOLDER]
    spec = machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _ImportWatch())
    _run_shadowed_file()
elif __name__ == "__main__":
    try:
        _code = _stand_by(socket.socket(fileno=int(sys.argv[1])), json.loads(sys.argv[2]))
    except BaseException:
        # vLLM then spawns as usual, and any error that is its own comes again.
        os._exit(0)
    sys.argv = ["-c", _SPAWNED]
    exec(_code, {})
