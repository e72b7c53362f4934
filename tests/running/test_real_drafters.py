"""Every method on real vLLM 0.36, with model runner V2: measured, checked, exported and served."""

import json
import os
import subprocess
from dataclasses import dataclass

import pytest

from spectune.core.measurement import Measurement
from spectune.output.result import Result, TrialResult
from spectune.profiles.loading import load_profile
from spectune.trial.probes import MIX
from tests import tiny_checkpoints as tiny
from tests.real_vllm import (
    BUILDS,
    DRAFTS,
    SERVER_ARGS,
    TARGET,
    TRAINING_PROMPTS,
    exported_server,
    real_study,
    stored_measurements,
)
from tests.stand_in.client import API_KEY, chat

pytestmark = pytest.mark.vllm

VLLM = BUILDS["0.36.0"]
REPLY_TOKENS, STREAMS = 32, 4
#: The drafters of each target's study.
SPACES = {
    TARGET: {
        "eagle3": {"draft": str(DRAFTS / "eagle3"), "lengths": [3]},
        "dflash": {"draft": str(DRAFTS / "dflash"), "lengths": [3]},
        "dspark": {"draft": str(DRAFTS / "dspark"), "lengths": [4]},
        "ngram_gpu": {"method": "ngram_gpu", "lengths": [3]},
    },
    str(DRAFTS / "mtp-target"): {
        "mtp": {"method": "mtp", "lengths": [2]},
        "draft_model": {"draft": "HuggingFaceTB/SmolLM2-135M", "lengths": [2]},
        "ngram": {"method": "ngram", "lengths": [3]},
        "suffix": {"method": "suffix", "lengths": [3]},
    },
}
LOOKUPS = ("ngram", "ngram_gpu", "suffix")


@dataclass(frozen=True)
class Measured:
    result: Result
    trial: TrialResult
    measurement: Measurement
    #: The messages of the requests that were timed, in order.
    chats: list


def run_study(target, folder):
    study = real_study(folder)
    study.set_space(*SPACES[target].values())
    lines = TRAINING_PROMPTS.read_text().splitlines()
    profile = study.write_prompts(json.loads(line) | {"max_tokens": REPLY_TOKENS} for line in lines)
    result = study.search(
        "--vllm", VLLM, "--model", target, "--profile", profile, "--concurrency", STREAMS, "--", *SERVER_ARGS
    )
    conversations, measurements = load_profile(profile).conversations, stored_measurements(study)
    for trial in result.trials[1:]:
        measurement = measurements[trial.number]
        requests = [conversations[sample.conversation][0] for sample in measurement.samples]
        chats = [request.messages for request in requests]
        yield trial.speculative_config["method"], Measured(result, trial, measurement, chats)


@pytest.fixture(scope="module")
def studies():
    """By target, then by method."""
    return {}


@pytest.fixture(
    params=[
        pytest.param((target, method), id=method, marks=pytest.mark.xdist_group(f"study-{number}"))
        for number, (target, space) in enumerate(SPACES.items())
        for method in space
    ]
)
def measured(request, studies, tmp_path_factory):
    target, method = request.param
    if target not in studies:
        # A study that fails is not run again for its other methods.
        studies[target] = {}
        studies[target] = dict(run_study(target, tmp_path_factory.mktemp("study")))
    return studies[target][method]


def test_drafts_are_accepted_and_the_output_passes_greedy_and_sampled(measured):
    trial, config = measured.trial, measured.trial.speculative_config
    assert (trial.cause, trial.output_check) == (None, "passed"), trial.reason
    assert {score.temperature for score in measured.measurement.probe_scores} == set(MIX)
    assert len(trial.acceptance.per_position) == config["num_speculative_tokens"]
    assert trial.acceptance.per_position[0] > (0.1 if config["method"] in LOOKUPS else 0.3)
    assert trial.acceptance.drafted_share == 1


def bench_serve(server, chats, folder):
    """The figures of `vllm bench serve`. It sends no system message, so it gets the chats as text."""
    token_ids = (server.call("/tokenize", {"messages": messages})[1]["tokens"] for messages in chats)
    prompts = (server.call("/detokenize", {"tokens": tokens})[1]["prompt"] for tokens in token_ids)
    (folder / "prompts.jsonl").write_text("".join(json.dumps({"prompt": text}) + "\n" for text in prompts))
    flags = (
        f"--host 127.0.0.1 --port {server.port} --model {TARGET} --served-model-name served "
        "--dataset-name custom --dataset-path prompts.jsonl --skip-chat-template --disable-shuffle "
        f"--num-prompts {len(chats)} --custom-output-len {REPLY_TOKENS} --temperature 0 "
        f"--max-concurrency {STREAMS} --ready-check-timeout-sec 0 --save-result --result-filename bench.json"
    )
    env = os.environ | {"OPENAI_API_KEY": API_KEY}
    subprocess.run([VLLM, "bench", "serve", *flags.split()], cwd=folder, env=env, check=True)
    return json.loads((folder / "bench.json").read_text())


def test_the_export_drafts_and_vllm_bench_serve_sees_the_same_acceptance(measured, tmp_path):
    with exported_server(measured.result, measured.trial, tmp_path) as server:
        peer = bench_serve(server, measured.chats, tmp_path)
    own = measured.trial.acceptance
    theirs = peer["spec_decode_per_position_acceptance_rates"]
    print(f"{len(measured.chats)} prompts: {own.per_position} against {theirs}")
    # What suffix decoding has to draft from depends on the warm-up, and on which replies end first.
    tolerance = 0.1 if measured.trial.speculative_config["method"] == "suffix" else 0.05
    assert peer["completed"] == len(measured.chats)
    assert own.per_position == pytest.approx(theirs, abs=tolerance)
    assert own.rate == pytest.approx(peer["spec_decode_acceptance_rate"] / 100, abs=tolerance)
    assert own.mean_accepted_length == pytest.approx(
        peer["spec_decode_acceptance_length"], rel=1.5 * tolerance
    )


@pytest.mark.parametrize(
    ("make_target", "make_draft", "method"),
    [(tiny.gemma4_target, tiny.gemma4_assistant, "mtp"), (tiny.llama_target, tiny.eagle_draft, "eagle")],
    ids=["gemma4", "eagle"],
)
def test_a_draft_with_dummy_weights_is_measured_and_its_export_drafts(
    make_target, make_draft, method, tmp_path
):
    study = real_study(tmp_path)
    target, draft = make_target(tmp_path / "tiny"), make_draft(tmp_path / "head")
    # With dummy weights all tokens are about as likely, so only sampled drafts are accepted.
    study.set_space(
        {"draft": str(draft), "lengths": [2], "options": {"draft_sample_method": "probabilistic"}}
    )
    traffic = ["--profile", TRAINING_PROMPTS, "--temperature", 1, "--max-tokens", 8]
    result = study.search("--vllm", VLLM, "--model", target, *traffic, "--", *tiny.SERVER_ARGS)
    _, trial = result.trials
    assert (trial.speculative_config["method"], trial.cause) == (method, None), trial.reason
    with exported_server(result, trial, tmp_path) as server:
        server.stream(chat("Hello", max_tokens=8, temperature=1))
        assert server.counters()["spec_decode_num_accepted_tokens_total"] > 0
