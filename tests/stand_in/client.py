"""A plain client for tests of the stand-in itself, which shares no code with spectune's."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

API_KEY = "stand-in-key"


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    log: Path

    def open(self, path: str, body: dict | None = None, key=API_KEY, timeout_s=120.0) -> HTTPResponse:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=timeout_s)
        headers = {
            "Authorization": f"Bearer {key}",
            "Content-Type": "application/json",
            "Connection": "close",
        }
        payload = None if body is None else json.dumps({"model": "served", **body})
        connection.request("GET" if body is None else "POST", path, payload, headers)
        return connection.getresponse()

    def call(self, path: str, body: dict | None = None, **options) -> tuple[int, dict]:
        with self.open(path, body, **options) as response:
            return response.status, json.load(response)

    def stream(self, body: dict, **options) -> list[dict]:
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        asked = {"stream": True, "stream_options": {"include_usage": True}, "return_token_ids": True}
        with self.open(path, asked | body, **options) as response:
            assert response.getheader("Content-Type").startswith("text/event-stream")
            *events, done, rest = response.read().decode().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def samples(self) -> list:
        with self.open("/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        return [sample for family in families for sample in family.samples]

    def counters(self) -> dict[str, float]:
        """vLLM's series, summed over their labels, once the engine is idle and two reads agree."""
        previous = None
        for _ in range(300):
            totals: dict[str, float] = {}
            for sample in self.samples():
                if (name := sample.name.removeprefix("vllm:")) != sample.name:
                    totals[name] = totals.get(name, 0) + sample.value
            if totals == previous and not totals["num_requests_running"]:
                return totals
            previous = totals
            time.sleep(0.05)
        raise TimeoutError("The engine did not become idle.")

    def wait_until_ready(self, timeout_s=600.0) -> bool:
        deadline = time.monotonic() + timeout_s
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), self.open("/health") as response:
                return response.status == 200
            time.sleep(0.05)
        return False


def launched(
    command: str, folder: Path, config: dict, env: dict[str, str]
) -> contextlib.AbstractContextManager[Server]:
    path = folder / "vllm.yaml"
    path.write_text(yaml.safe_dump(config))
    return started([*shlex.split(command), "serve", "--config", str(path)], folder, env)


@contextlib.contextmanager
def started(words: list[str], folder: Path, env: dict[str, str]) -> Iterator[Server]:
    """Runs a command that takes the arguments of `vllm serve`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*words, "--host", "127.0.0.1", "--port", str(port), "--served-model-name", "served"],
            cwd=folder,
            env=os.environ | {"VLLM_API_KEY": API_KEY, "VLLM_NO_USAGE_STATS": "1"} | env,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield Server(process, port, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def chat(text: str, **fields) -> dict:
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, **fields}


def reply_ids(events: list[dict]) -> list[int]:
    return [
        token for event in events for choice in event["choices"] for token in choice.get("token_ids") or ()
    ]


def own_scores(server: Server, events: list[dict]) -> tuple[list[dict], list[dict]]:
    """The `prompt_logprobs` entries of a streamed chat's own tokens: the prompt's, then the reply's."""
    prompt = events[0]["prompt_token_ids"]
    tokens = prompt + reply_ids(events)
    _, scored = server.call("/v1/completions", {"prompt": tokens, "max_tokens": 1, "prompt_logprobs": 1})
    entries = scored["choices"][0]["prompt_logprobs"]
    own = [entry[str(token)] for token, entry in zip(tokens[1:], entries[1:], strict=True)]
    return own[: len(prompt) - 1], own[len(prompt) - 1 :]
