"""One `vllm serve` process, on loopback."""

import asyncio
import hashlib
import json
import os
import secrets
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from spectune.trial import server_log
from spectune.trial.client import Client
from spectune.trial.measurement import Failure, TrialError
from spectune.trial.privacy import hide_secrets
from spectune.trial.processes import end_descendants, end_with_parent

_KEPT_LINES = 5000


@dataclass(frozen=True)
class ServerSpec:
    command: tuple[str, ...]
    config_yaml: str
    env: Mapping[str, str]
    #: Names a compile cache of its own: some vLLM versions load a graph compiled for another K.
    cache_key: str | None = None
    needs_api_key: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)


class Server:
    def __init__(self, spec: ServerSpec, scratch: Path, log: Path) -> None:
        # vLLM 0.24 can share a port with a stale server, so the name is what tells ours apart.
        self.model_name = f"spectune-{secrets.token_hex(4)}"
        self.api_key = secrets.token_hex(16) if spec.needs_api_key else None
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._secrets = (*spec.secrets, *filter(None, [self.api_key]))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"

        config = scratch / "vllm.yaml"
        config.write_text(spec.config_yaml, encoding="utf-8")
        env = {**os.environ, **spec.env}
        if self.api_key:
            env["VLLM_API_KEY"] = self.api_key
        if spec.cache_key:
            env["VLLM_CACHE_ROOT"] = str(_own_compile_cache(env, spec.cache_key))
        own_flags = ["--host", "127.0.0.1", "--port", str(port), "--served-model-name", self.model_name]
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
        self._copier = threading.Thread(target=self._copy_log, args=(log,), daemon=True)
        self._copier.start()

    def _copy_log(self, log: Path) -> None:
        with log.open("a", encoding="utf-8", buffering=1) as file:
            for raw in self._process.stdout or ():
                line = hide_secrets(server_log.plain(raw), self._secrets)
                self.lines.append(line)
                file.write(line + "\n")

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    async def wait_until_ready(self, client: Client, timeout_s: float) -> int:
        """Return the server's context limit once it answers under its own name."""
        try:
            async with asyncio.timeout(timeout_s):
                while not await self.is_healthy(client):
                    if self.exit_status is not None:
                        raise TrialError("crash_at_start", self._last_words())
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise TrialError(
                "start_timeout", f"not ready after {timeout_s:g} s; {self._last_words()}"
            ) from None
        try:
            cards = json.loads(await client.get("/v1/models"))["data"]
            return next(int(card["max_model_len"]) for card in cards if card["id"] == self.model_name)
        except (TrialError, StopIteration, ValueError, KeyError):
            raise TrialError("port_taken", f"another server answers at {self.url}") from None

    async def is_healthy(self, client: Client) -> bool:
        try:
            async with asyncio.timeout(5):
                await client.get("/health")
        except (TrialError, TimeoutError, aiohttp.ClientError):
            return False
        return True

    def _last_words(self) -> str:
        last = next((line for line in reversed(self.lines.copy()) if line), "nothing")
        status = "" if self.exit_status is None else f"exit status {self.exit_status}; "
        return f"{status}last logged: {last}"

    def stop(self, grace_s: float) -> None:
        end_descendants(grace_s)
        self._copier.join(timeout=2)

    def explain(self, failure: Failure) -> Failure:
        """Call after `stop`, when the whole log is in."""
        if failure.cause in ("crash_at_start", "crash_under_load"):
            failure = server_log.diagnose(list(self.lines), failure)
        return Failure(failure.cause, hide_secrets(failure.detail, self._secrets))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _own_compile_cache(env: Mapping[str, str], key: str) -> Path:
    default = Path(env.get("XDG_CACHE_HOME", "~/.cache")) / "vllm"
    shared = Path(env.get("VLLM_CACHE_ROOT", default)).expanduser().absolute()
    own = shared / "spectune" / hashlib.sha256(key.encode()).hexdigest()[:16]
    own.mkdir(parents=True, exist_ok=True)
    # The rest of the cache is safe to share, and `modelinfos` alone saves seconds of every launch.
    (shared / "modelinfos").mkdir(exist_ok=True)
    for entry in shared.iterdir():
        if entry.name not in ("spectune", "torch_compile_cache") and not os.path.lexists(own / entry.name):
            (own / entry.name).symlink_to(entry)
    return own
