"""The HTTP client of one vLLM server."""

import asyncio
import contextlib
import errno
import itertools
import json
import os
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp

from spectune.core.causes import Cause
from spectune.core.measurement import Counters, RefusedError, TrialError
from spectune.engine.metrics import read_metrics
from spectune.engine.sweep_channel import request_id
from spectune.profiles.messages import text_of
from spectune.profiles.profile import Request
from spectune.trial.prompts import Call
from spectune.trial.replies import Reply, error_message, parse_reply
from spectune.trial.watch import within

# The opening chunk has an empty content. Reasoning and tool calls count as tokens.
_HAS_TOKEN = re.compile(rb'"(?:content|reasoning|text)": ?"[^"]|"tool_calls": ?\[ ?\{')
# Enough for the last token's event and the usage event after it.
_TAIL_BYTES = 1 << 14
_BATCH_BYTES = 1 << 13
TEMPLATE_FIELDS = ("tools", "documents", "chat_template_kwargs", "reasoning_effort")
#: Why a connection can fail through no fault of the server's.
_OWN_ERRORS = {
    **dict.fromkeys([errno.EMFILE, errno.ENFILE], Cause.OPEN_FILE_LIMIT),
    **dict.fromkeys([errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM], Cause.MACHINE_ERROR),
}
_T = TypeVar("_T")


@dataclass(eq=False)
class Timing:
    """Readings of `time.perf_counter`, updated while the reply streams."""

    due: float
    first_token: float | None = None
    last_byte: float = field(default_factory=time.perf_counter)
    longest_gap: float = 0.0


def open_session(base_url: str, api_key: str | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        base_url,
        headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
        # Uvicorn drops a connection that has been idle for 5 s, and a request sent just then would fail.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(total=None),
    )


@dataclass
class Client:
    session: aiohttp.ClientSession
    model: str
    has_chat_template: bool = True
    #: For everything but streams, which the load driver watches.
    timeout_s: float = 300
    #: Whether the server must count drafts.
    speculates: bool = False
    is_building: Callable[[], bool] = lambda: False
    #: Whether the server's scheduler must be able to tell which request is which.
    names_requests: bool = False
    _serials: Iterator[int] = field(default_factory=itertools.count, init=False)
    most_connections: int = field(default=0, init=False)
    _connections: int = field(default=0, init=False)

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[None]:
        self._connections += 1
        self.most_connections = max(self.most_connections, self._connections)
        try:
            yield
        except OSError as error:
            if error.errno and (cause := _OWN_ERRORS.get(error.errno)):
                detail = f"spectune could not open connection {self._connections}: {os.strerror(error.errno)}"
                raise TrialError(cause, detail) from None
            raise
        finally:
            self._connections -= 1

    async def _fetch(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> str:
        async def fetch() -> str:
            async with self._connection(), self.session.request(method, path, json=body) as response:
                await _raise_for_status(response)
                return await response.text(errors="replace")

        answer = self.patiently(fetch()) if method == "POST" else within(self.timeout_s, fetch())
        try:
            return await answer
        except TimeoutError:
            raise TrialError(Cause.STALLED, f"{path} did not answer in {self.timeout_s:g} s") from None

    async def patiently(self, work: Awaitable[_T]) -> _T:
        """An answer that comes whole can take long, so only a server that gets nothing done has stalled."""
        task, generated = asyncio.ensure_future(work), None
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    return await within(self.timeout_s / 2, asyncio.shield(task))
                before, generated = generated, (await self.counters())[0].generated
                if generated == before and not self.is_building():
                    return await within(self.timeout_s / 2, task)
        finally:
            task.cancel()

    async def get(self, path: str) -> str:
        return await self._fetch("GET", path)

    async def post(self, path: str, body: Mapping[str, Any]) -> Any:
        try:
            return json.loads(await self._fetch("POST", path, {"model": self.model, **body}))
        except json.JSONDecodeError:
            raise TrialError(Cause.FAILED_REQUESTS, f"{path} did not answer with JSON") from None

    async def counters(self) -> tuple[Counters, int]:
        """The server's counters, and how many requests it still holds."""
        try:
            page = await self.get("/metrics")
        except (TrialError, aiohttp.ClientError) as error:
            if isinstance(error, TrialError) and not error.failure.blame.is_candidates:
                raise
            raise TrialError(Cause.NO_METRICS, f"/metrics failed ({error})") from None
        return read_metrics(page, self.speculates)

    def _prompt_fields(self, request: Request) -> dict[str, Any]:
        if self.has_chat_template:
            return {"messages": request.messages}
        return {"prompt": "\n\n".join(text_of(message) for message in request.messages)}

    async def tokenize(self, request: Request) -> list[int]:
        template = {name: request.params[name] for name in TEMPLATE_FIELDS if name in request.params}
        return list((await self.post("/tokenize", {**self._prompt_fields(request), **template}))["tokens"])

    async def stream(self, call: Call, timing: Timing, *, read: bool) -> Reply:
        """Stream one reply. Unless `read` is set, only its first token and its end are timed and parsed."""
        body = {
            **call.request.params,
            **self._prompt_fields(call.request),
            "model": self.model,
            "cache_salt": call.cache_salt,
            "stream": True,
            "stream_options": {"include_usage": True},
            **({"return_token_ids": True} if read else {}),
        }
        if self.names_requests:
            body["request_id"] = request_id(call.conversation, call.turn, next(self._serials))
        path = "/v1/chat/completions" if self.has_chat_template else "/v1/completions"
        received = bytearray()
        try:
            # Closing the connection is what announces the end of a stream that is read in batches.
            headers = {} if read else {"Connection": "close"}
            async with self._connection(), self.session.post(path, json=body, headers=headers) as response:
                await _raise_for_status(response)
                while data := await response.content.readany():
                    now = time.perf_counter()
                    received += data
                    if timing.first_token is None:
                        if _HAS_TOKEN.search(received):
                            timing.first_token = now
                            if not read:
                                _read_in_batches(response)
                    elif read:
                        timing.longest_gap = max(timing.longest_gap, now - timing.last_byte)
                    else:
                        del received[:-_TAIL_BYTES]
                    timing.last_byte = now
        except aiohttp.ClientError as error:
            raise TrialError(
                Cause.FAILED_REQUESTS, f"the connection broke ({type(error).__name__})"
            ) from error
        return parse_reply(bytes(received) if read else b"\n".join(received.rsplit(b"\n\n", 5)[-5:]))


def _read_in_batches(response: aiohttp.ClientResponse) -> None:
    """Have the kernel wake the client every few kilobytes: a wake-up a token is most of its cost."""
    if response.connection and (transport := response.connection.transport) and not transport.is_closing():
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _BATCH_BYTES)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status == 200:
        return
    text = await response.text(errors="replace")
    try:
        message = error_message(json.loads(text))
    except (ValueError, AttributeError):
        message = text
    kind = RefusedError if response.status == 400 else TrialError
    raise kind(Cause.FAILED_REQUESTS, f"HTTP {response.status}: {message or response.reason}")
