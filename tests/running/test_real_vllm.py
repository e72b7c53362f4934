"""A few studies on real vLLM's CPU build, whose speculation corrupts sampled output."""

import json
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from spectune.output.export import export
from spectune.output.files import write_atomically
from spectune.trial.metrics import parse_metrics
from spectune.trial.server import free_port
from tests import tiny_checkpoints
from tests.studies import wait_until

pytestmark = pytest.mark.vllm

VLLM = Path(__file__).parents[2] / ".venv-vllm/wrapper/vllm"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# float32, because bfloat16 is very slow on a CPU without AVX-512.
SERVER_ARGS = ("--dtype", "float32", "--enforce-eager", "--max-model-len", "2048")
CPU_ENV = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


@pytest.fixture
def real(study):
    study.env = {**os.environ, **CPU_ENV}
    return study


def copying_prompts(study):
    lines = "".join(f"    total += prices[{n}] * amounts[{n}]\n" for n in range(4))
    return study.write_prompts(
        {"prompt": f"Copy function {n} exactly:\ndef bill():\n{lines}"} for n in range(20)
    )


def counters_after_a_request(serve_sh, prompt):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    server = subprocess.Popen([serve_sh, "--host", "127.0.0.1", "--port", str(port)], cwd="/")

    def listens():
        assert server.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, seconds=300)
        body = json.dumps({"messages": [{"role": "user", "content": prompt}], "max_tokens": 48}).encode()
        headers = {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(f"{url}/v1/chat/completions", body, headers)).read()
        return parse_metrics(urllib.request.urlopen(f"{url}/metrics").read().decode())[0]
    finally:
        server.terminate()
        server.wait(60)


def test_greedy_output_passes_in_search_and_confirmation_and_the_export_speculates(real):
    real.set_space({"method": "ngram", "lengths": [3]})
    prompts = copying_prompts(real)
    # An incumbent is launched afresh however noisy the machine is.
    incumbent = {
        "method": "ngram",
        "num_speculative_tokens": 3,
        "prompt_lookup_min": 2,
        "prompt_lookup_max": 4,
    }
    traffic = ["--profile", prompts, "--max-tokens", 32]
    result = real.optimize(
        "--vllm", VLLM, "--model", SMALL, *traffic, "--", *SERVER_ARGS, "-sc", json.dumps(incumbent)
    )
    assert (result.confirmed, len(result.trials)) == (True, 2)
    assert len(result.confirmation) >= 2
    assert {trial.output_check for trial in result.trials + result.confirmation} == {"passed"}
    assert result.trials[1].acceptance.mean_accepted_length > 1.2
    assert result.trials[1].kv_cache_tokens > 2048

    script = real.root / "serve-trial.sh"
    write_atomically(script, export(result, "shell", trial=1), executable=True)
    prompt = json.loads(Path(prompts).read_text().splitlines()[0])["prompt"]
    assert counters_after_a_request(script, prompt).drafts > 0


def test_corrupt_sampled_output_is_rejected(real):
    real.set_space({"method": "ngram", "lengths": [3]})
    traffic = ["--temperature", 0.8, "--max-tokens", 48]
    result = real.optimize("--vllm", VLLM, "--model", SMALL, *traffic, "--", *SERVER_ARGS)
    assert result.speculative_config is None
    assert [(trial.status, trial.cause) for trial in result.trials] == [
        ("complete", None),
        ("rejected", "wrong_output"),
    ]


@pytest.mark.parametrize("method", ["mtp", "eagle3"])
def test_draft_heads_go_through_a_trial(real, method):
    if method == "mtp":
        target, draft = tiny_checkpoints.mtp_target(real.root / "tiny"), {}
    else:
        target = tiny_checkpoints.llama_target(real.root / "tiny")
        draft = {"draft": str(tiny_checkpoints.eagle3_draft(real.root / "head"))}
    real.set_space({"method": method, "lengths": [2], **draft})
    arguments = ["--vllm", VLLM, "--model", target, "--max-tokens", 16]
    trial = real.optimize(*arguments, "--", *tiny_checkpoints.SERVER_ARGS).trials[1]
    # The weights are random, so the drafts are made but are no good.
    assert (trial.cause, trial.output_check) == ("never_accepted", "passed")
    assert len(trial.acceptance.per_position) == 2
