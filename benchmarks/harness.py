"""What the benchmarks against other tools share. Importing it also makes `tests` importable."""

import argparse
import contextlib
import json
import math
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import uvloop
from huggingface_hub import snapshot_download

from spectune.core.measurement import LoadRun
from spectune.profiles.loading import load_profile
from spectune.profiles.profile import Load
from spectune.stats.stopping import Stop
from spectune.trial.client import Client, open_session
from spectune.trial.load import LoadDriver
from spectune.trial.prompts import Pool

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Every real server, whoever starts it. Without AVX-512, bfloat16 is ten times slower than float32.
SERVER_SETTINGS = {"dtype": "float32", "enforce-eager": True, "max-model-len": 2048}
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


def noise(groups: Iterable[Sequence[float]]) -> float | None:
    """The relative standard deviation between repeats, pooled over the groups that have any."""
    variances = [statistics.variance(g) / statistics.mean(g) ** 2 for g in groups if len(g) > 1]
    return math.sqrt(statistics.mean(variances)) if variances else None


def as_json(figures: Mapping[str, Any]) -> str:
    return json.dumps(json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4)))
