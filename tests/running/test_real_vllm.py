"""The output check on real vLLM 0.32, with model runner V1: as published, and mended."""

import base64

import pytest

from tests.real_vllm import (
    BUILDS,
    CORRUPTING,
    SERVER_ARGS,
    TARGET,
    TRAINING_PROMPTS,
    real_study,
    stored_measurements,
)

pytestmark = pytest.mark.vllm


def ngram_study(vllm, folder, temperature):
    traffic = ["--profile", TRAINING_PROMPTS, "--temperature", temperature, "--max-tokens", 32]
    study = real_study(folder)
    return study, ["--vllm", vllm, "--model", TARGET, *traffic, "--", *SERVER_ARGS]


def test_a_build_that_corrupts_sampling_exports_no_speculation_even_for_greedy_traffic(tmp_path):
    study, arguments = ngram_study(CORRUPTING, tmp_path, temperature=0)
    _, ngram = study.optimize(*arguments).trials
    assert "speculative-config" not in study.exported
    assert (ngram.status, ngram.cause) == ("rejected", "wrong_output")
    assert "--greedy-only" in ngram.reason


def test_sampled_traffic_passes_in_a_sweep_on_the_mended_build(tmp_path):
    study, arguments = ngram_study(BUILDS["0.32.0"], tmp_path, temperature=0.8)
    study.set_space({"method": "ngram", "lengths": [1, 3]})
    result = study.search(*arguments)
    assert {(trial.output_check, trial.cause) for trial in result.trials} == {("passed", None)}
    _, short, ngram = result.trials
    assert (result.launches, short.sweep, ngram.sweep) == (2, 1, 1)
    assert short.loads[0].tokens_per_step < ngram.loads[0].tokens_per_step
    assert ngram.acceptance.mean_accepted_length > 1.2
    assert ngram.acceptance.drafted_share < 0.9
    assert ngram.kv_cache_tokens > 2048


def test_a_request_is_scored_with_its_image(tmp_path):
    def question(colour):
        picture = base64.b64encode(b"P6 8 8 255\n" + bytes(colour) * 64).decode()
        image = {"type": "image_url", "image_url": {"url": f"data:image/x-portable-pixmap;base64,{picture}"}}
        return {"messages": [{"role": "user", "content": [image, {"type": "text", "text": "Describe it."}]}]}

    study = real_study(tmp_path)
    study.set_space({"method": "ngram", "lengths": [3]})
    traffic = [
        "--profile",
        study.write_prompts(map(question, [(255, 0, 0), (0, 0, 255)])),
        "--max-tokens",
        24,
    ]
    model = ["--vllm", BUILDS["0.32.0"], "--model", "HuggingFaceTB/SmolVLM-256M-Instruct"]
    one_tile = ["--mm-processor-kwargs", '{"do_image_splitting": false}']
    result = study.search(*model, *traffic, "--", *SERVER_ARGS, *one_tile)
    assert [trial.output_check for trial in result.trials] == ["passed", "passed"]
    # Scored without its image, such a reply lies about 0.7 below the top choice.
    scores = stored_measurements(study)[1].scores
    assert all(score.has_media and score.mean_gap < 0.05 for score in scores)
