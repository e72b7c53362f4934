"""What the benchmarks against other tools share. Importing it also makes `tests` importable."""

import argparse
import contextlib
import json
import math
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import uvloop
from huggingface_hub import snapshot_download

from spectune.core.measurement import LoadRun, Measurement
from spectune.planning.deployment import REPLY_METRICS
from spectune.profiles.loading import load_profile
from spectune.profiles.profile import Load
from spectune.stats.stopping import Stop, StopRule
from spectune.trial.burst import BurstDriver
from spectune.trial.client import Client, open_session
from spectune.trial.load import LoadDriver
from spectune.trial.prompts import Pool
from spectune.trial.takes import Take, take_until_settled

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

from tests.stand_in.client import API_KEY, launched  # noqa: E402

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Every real server, whoever starts it. Without AVX-512, bfloat16 is ten times slower than float32.
SERVER_SETTINGS = {"dtype": "float32", "enforce-eager": True, "max-model-len": 2048}
NGRAM = {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_min": 2, "prompt_lookup_max": 4}
SERVER_ENV = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
}


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--vllm", type=_executable, default=str(ROOT / ".venv-vllm/wrapper/vllm"), help="path of `vllm`"
    )
    return parser


def _executable(path: str) -> str:
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"there is no {path}. Give the path of a `vllm` executable.")
    return str(Path(path).absolute())


def local_folder(model: str) -> str:
    """Download before any clock starts."""
    if Path(model).is_dir():
        return str(Path(model).absolute())
    return snapshot_download(model, allow_patterns=["*.json", "*.safetensors", "*.txt"])


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    return [
        word
        for name, value in settings.items()
        for word in ([f"--{name}"] if value is True else [f"--{name}", str(value)])
    ]


def starter_pool(count: int, max_tokens: int) -> Pool:
    """The first starter prompts that are one user message, which is all that `vllm bench serve` can send."""
    profile = load_profile("starter", temperature=0, max_tokens=max_tokens)
    plain = [turns for turns in profile.conversations if len(turns) == len(turns[0].messages) == 1]
    return dict(enumerate(plain[:count]))


def bench_settings(pool: Pool, folder: Path, streams: int) -> dict[str, Any]:
    """`vllm bench serve` options that send the pool in order, with no test request and natural stopping."""
    requests = [turns[0] for turns in pool.values()]
    path = folder / "prompts.jsonl"
    path.write_text("".join(json.dumps({"prompt": each.messages[0]["content"]}) + "\n" for each in requests))
    return {
        "dataset-name": "custom",
        "dataset-path": str(path),
        "disable-shuffle": True,
        "custom-output-len": requests[0].params["max_tokens"],
        "num-prompts": len(requests),
        "max-concurrency": streams,
        "temperature": 0,
        "ready-check-timeout-sec": 0,
    }


def chat_bench_command(vllm: str, model: str, port: int, settings: Mapping[str, Any]) -> list[str]:
    chat = {"backend": "openai-chat", "endpoint": "/v1/chat/completions", "skip-chat-template": True}
    server = {"model": model, "host": "127.0.0.1", "port": port}
    return [vllm, "bench", "serve", "--disable-tqdm", *as_flags({**chat, **server, **settings})]


def drive(port: int, api_key: str, pool: Pool, streams: int, requests: int) -> LoadRun:
    """Run spectune's load client until at least `requests` are measured, on a server named "served"."""

    def rule(run: LoadRun, _elapsed_s: float) -> Stop | None:
        return Stop.ENOUGH if len(run.samples) >= requests else None

    async def run() -> LoadRun:
        async with open_session(f"http://127.0.0.1:{port}", api_key) as session:
            driver = LoadDriver(Client(session, "served"), Load(streams), pool, pool, rule, stall_s=120)
            return (await driver.run())[0]

    # A runner builds the repr of its result on Python 3.11, which would count as the client's memory.
    with contextlib.closing(uvloop.new_event_loop()) as loop:
        return loop.run_until_complete(run())


@contextlib.contextmanager
def speculating_server(
    vllm: str, settings: Mapping[str, Any], speculative: Mapping[str, Any]
) -> Iterator[int]:
    """The port of a real server whose replies tell their steps."""
    config = {
        **SERVER_SETTINGS,
        **settings,
        "speculative-config": dict(speculative),
        REPLY_METRICS: "summary",
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        launched(shlex.quote(vllm), Path(scratch), config, SERVER_ENV) as server,
    ):
        if not server.wait_until_ready():
            sys.exit(f"vLLM did not start:\n{server.log.read_text()[-4000:]}")
        yield server.port


def usual_dtype() -> str:
    cpu = Path("/proc/cpuinfo")
    return "bfloat16" if cpu.exists() and "avx512_bf16" in cpu.read_text() else "float32"


def measure(port: int, pool: Pool, streams: int, rule: StopRule, *, may_retake: bool = True) -> Measurement:
    """One load as a trial measures it, with retakes and, if the rule expects one, a burst."""
    measurement, warm_at = Measurement(seconds={"measure": 0.0}), [0.0]

    def on_warm() -> None:
        warm_at.append(time.perf_counter())

    async def run() -> None:
        async with open_session(f"http://127.0.0.1:{port}", API_KEY) as session:
            client = Client(session, "served")

            async def take() -> Take:
                taken = await LoadDriver(client, Load(streams), pool, pool, rule, 120, on_warm).run()
                measurement.seconds["measure"] += time.perf_counter() - warm_at[-1]
                return taken

            measurement.runs.append(
                (await take_until_settled(take, lambda: math.inf if may_retake else 0))[0]
            )
            if not rule.burst_follows:
                return
            driver = BurstDriver(client, [pool], measurement.runs, rule.precision, math.inf)
            if driver.has_work:
                began = time.perf_counter()
                await driver.run(stall_s=120)
                measurement.burst, measurement.seconds["burst"] = driver.burst, time.perf_counter() - began

    uvloop.run(run())
    return measurement


def noise(groups: Iterable[Sequence[float]]) -> float | None:
    """The relative standard deviation between repeats, pooled over the groups that have any."""
    variances = [statistics.variance(g) / statistics.mean(g) ** 2 for g in groups if len(g) > 1]
    return math.sqrt(statistics.mean(variances)) if variances else None


def as_json(figures: Mapping[str, Any]) -> str:
    return json.dumps(json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4)))
