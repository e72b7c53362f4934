"""One `vllm serve` process, on loopback."""

import asyncio
import contextlib
import json
import os
import secrets
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import aiohttp
import yaml

from spectune.core.causes import Blame, Cause
from spectune.core.measurement import Failure, TrialError
from spectune.engine import bounded_log, server_log
from spectune.engine.aiter_locks import AiterLocks
from spectune.engine.caches import Caches
from spectune.engine.crash_log import CrashLog
from spectune.engine.head_start import HeadStart
from spectune.engine.log_lines import hide_secrets
from spectune.engine.own_trouble import naming, own_failure
from spectune.engine.processes import end_descendants, end_with_parent, file_limit_short_of
from spectune.search_spaces.secrets import masked, secrets_in_environment

_KEPT_LINES = 5000
_LOOK_EVERY_S = 2
#: What a wait or a request ends in, and the crash that may be behind it.
_SYMPTOMS = {
    Cause.START_TIMEOUT: Cause.CRASH_AT_START,
    Cause.STALLED: Cause.CRASH_UNDER_LOAD,
    Cause.FAILED_REQUESTS: Cause.CRASH_UNDER_LOAD,
}
#: Fetches a path of the server.
Get = Callable[[str], Awaitable[str]]


@dataclass(frozen=True)
class ServerSpec:
    command: tuple[str, ...]
    config_yaml: str
    env: Mapping[str, str]
    #: Names a compile cache of its own: some vLLM versions load a graph compiled for another K.
    cache_key: str | None = None
    needs_api_key: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)
    #: How long a lock must lie idle, or a crashed server linger, before the launch is given up.
    patience_s: float = 45

    @property
    def speculates(self) -> bool:
        return bool(yaml.safe_load(self.config_yaml).get("speculative-config"))

    @property
    def hidden(self) -> list[str]:
        """All that must be kept out of a log, for a server started by this process."""
        return [*self.secrets, *secrets_in_environment({**os.environ, **self.env})]

    @property
    def likenesses(self) -> list[object]:
        """What launches share whose servers are likely to start their engines alike, the closest first."""
        method = (yaml.safe_load(self.config_yaml).get("speculative-config") or {}).get("method")
        env = {name: value for name, value in self.env.items() if name != "PYTHONPATH"}
        return [masked("", each, self.secrets) for each in ([*self.command, env, method], [*self.command])]


class Server:
    def __init__(self, spec: ServerSpec, scratch: Path, log: Path) -> None:
        # vLLM 0.24 can share a port with a stale server, so the name is what tells ours apart.
        self.model_name = f"spectune-{secrets.token_hex(4)}"
        self.api_key = secrets.token_hex(16) if spec.needs_api_key else None
        #: The lines that `server_log` has a use for.
        self.start_up: deque[str] = deque(maxlen=_KEPT_LINES)
        #: How many lines have told of a kernel being compiled.
        self.compiles = 0
        self._crashes, self._locks = CrashLog(), AiterLocks()
        self._patience_s, self._is_ready = spec.patience_s, False
        self._secrets = [*filter(None, [self.api_key]), *spec.hidden]
        self._log_error: Exception | None = None
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"

        config = scratch / "vllm.yaml"
        with naming(config):
            config.write_text(spec.config_yaml, encoding="utf-8")
        env = {**os.environ, **spec.env}
        if self.api_key:
            env["VLLM_API_KEY"] = self.api_key
        self._caches = Caches(env)
        self._private = [*self._secrets, self.model_name]
        if spec.cache_key:
            env["VLLM_CACHE_ROOT"] = str(self._caches.hold_own(spec.cache_key))
            self._private.append(env["VLLM_CACHE_ROOT"])
        if common := self._caches.hold_common():
            # Inductor would put it in the compile cache. Its entries are named by their content.
            env.setdefault("TRITON_CACHE_DIR", str(common / "triton"))
        self._head_start = HeadStart(scratch, common and common / "starts", spec.likenesses)
        env |= self._head_start.install(env)
        own_flags = ["--host", "127.0.0.1", "--port", str(port), "--served-model-name", self.model_name]
        bounded_log.create_private(log)
        file = log.open("a+b")
        self._process = subprocess.Popen(
            [*spec.command, "serve", "--config", str(config), *own_flags],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            preexec_fn=end_with_parent,
        )
        self._copier = threading.Thread(target=self._copy_log, args=(file, log), daemon=True)
        self._copier.start()

    def _copy_log(self, file: IO[bytes], log: Path) -> None:
        assert self._process.stdout
        for line in bounded_log.safe_lines(self._process.stdout, self._secrets):
            # The reading goes on after an error, or the server would block and could not stop.
            if self._log_error is None:
                try:
                    self._read(line)
                    with naming(log):
                        bounded_log.append(file, line)
                except Exception as error:
                    self._log_error = error
        # Closing tries once more to write what a full disk refused.
        with contextlib.suppress(OSError):
            file.close()

    def _read(self, line: str) -> None:
        self._crashes.read(line)
        self._locks.read(line)
        self.compiles += server_log.tells_of_compile(line)
        if server_log.tells_of_start_up(line):
            self.start_up.append(line)

    @property
    def trouble(self) -> Failure | None:
        """What has gone wrong on our side, so that the launch cannot count."""
        return own_failure(self._log_error) if self._log_error else self._crashes.refused_connections

    def without_secrets(self, text: str) -> str:
        return hide_secrets(text, self._secrets)

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    @property
    def is_building(self) -> bool:
        return self._locks.is_busy

    async def wait_until_ready(self, get: Get, timeout_s: float) -> int:
        """Return the server's context limit once it answers under its own name."""
        try:
            async with asyncio.timeout(timeout_s):
                while not await self.is_healthy(get):
                    if self.exit_status is not None:
                        raise TrialError(Cause.CRASH_AT_START, "the server exited")
                    await asyncio.sleep(0.05)
        except TimeoutError:
            detail = f"not ready after {timeout_s:g} s; last logged: {self._crashes.last_line.text}"
            raise TrialError(Cause.START_TIMEOUT, detail) from None
        self._is_ready = True
        self._head_start.learn(self._private)
        try:
            cards = json.loads(await get("/v1/models"))["data"]
            return next(int(card["max_model_len"]) for card in cards if card["id"] == self.model_name)
        except (TrialError, StopIteration, ValueError, KeyError) as error:
            _raise_if_machines(error)
            raise TrialError(Cause.PORT_TAKEN, f"another server answers at {self.url}") from None

    async def is_healthy(self, get: Get) -> bool:
        try:
            async with asyncio.timeout(5):
                await get("/health")
        except (TrialError, TimeoutError, aiohttp.ClientError) as error:
            _raise_if_machines(error)
            return False
        return True

    async def watch(self) -> Failure:
        """Return once the log shows that no more waiting will help."""
        last_alive = time.monotonic()
        while True:
            await asyncio.sleep(min(_LOOK_EVERY_S, self._patience_s / 4))
            if trouble := self.trouble:
                return trouble
            now = time.monotonic()
            if self._locks.is_busy:
                await asyncio.to_thread(self._locks.look, now)
            if stale := self._locks.stale(now - self._patience_s):
                return _stale_lock(stale)
            # Once it is ready, its replies say better than its log whether it is alive.
            if self._is_ready or not self._crashes.seems_dead:
                last_alive = now
            elif now - last_alive > self._patience_s:
                return Failure(Cause.CRASH_AT_START, "the server hangs")

    async def outlast_build(self, timeout_s: float) -> bool:
        """Wait for a kernel that AITER is building. False if there is none, or it takes too long."""
        was_busy, deadline = self._locks.is_busy, time.monotonic() + timeout_s
        while self._locks.is_busy:
            if time.monotonic() > deadline or self.exit_status is not None:
                return False
            await asyncio.sleep(0.05)
        return was_busy

    def explain(self, failure: Failure, connections: int = 0) -> Failure:
        """Call before `stop`, which brings errors of its own. `connections` is the most that were open."""
        if self.exit_status is not None:
            self._copier.join(timeout=2)
        if failure.cause in _SYMPTOMS.values():
            failure = self._crashes.cause_of_exit(failure.cause, self.exit_status)
        elif crash := _SYMPTOMS.get(failure.cause):
            failure = self._crashes.cause(crash) or self._crashes.with_last_error(failure)
        if failure.cause in (Cause.START_TIMEOUT, Cause.STALLED) or failure.kind == "hung_worker":
            # A timeout can be shorter than the patience.
            self._locks.look(now := time.monotonic())
            if stale := list(filter(os.path.lexists, self._locks.stale(now))):
                failure = _stale_lock(stale)
        if failure.blame.is_candidates:
            failure = self.trouble or self._shortage_behind(failure, connections) or failure
        return replace(failure, detail=self.without_secrets(failure.detail))

    def _shortage_behind(self, failure: Failure, connections: int) -> Failure | None:
        if failure.cause not in (*_SYMPTOMS, *_SYMPTOMS.values(), Cause.BROKEN_LIBRARY):
            return None
        # Under uvloop, a server that is out of files drops connections and logs nothing.
        if connections and (limit := file_limit_short_of(connections)):
            detail = f"the server may open {limit} files, too few for {connections} streams"
            return Failure(Cause.OPEN_FILE_LIMIT, detail)
        return self._crashes.shortage

    def stop(self, grace_s: float) -> None:
        self._locks.note_own()
        end_descendants(grace_s)
        self._locks.release_own()
        self._caches.release()
        self._copier.join(timeout=2)


def _raise_if_machines(error: Exception) -> None:
    if isinstance(error, TrialError) and error.failure.blame is Blame.MACHINE:
        raise error


def _stale_lock(locks: list[Path]) -> Failure:
    return Failure(Cause.STALE_LOCK, f"waiting for baton release at {' and '.join(map(str, locks))}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
