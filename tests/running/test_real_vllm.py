"""The output check on real vLLM 0.32, with model runner V1: as published, and with its sampling mended."""

import pytest

from tests.real_vllm import BUILDS, CORRUPTING, SERVER_ARGS, TARGET, TRAINING_PROMPTS, real_study

pytestmark = pytest.mark.vllm


def sampled_ngram_study(vllm, folder):
    traffic = ["--profile", TRAINING_PROMPTS, "--temperature", 0.8, "--max-tokens", 32]
    # A close call could take 16 more launches.
    traffic += ["--budget", "4m"]
    return real_study(folder).optimize("--vllm", vllm, "--model", TARGET, *traffic, "--", *SERVER_ARGS)


def test_corrupt_sampled_output_is_rejected(tmp_path):
    result = sampled_ngram_study(CORRUPTING, tmp_path)
    assert result.speculative_config is None
    assert [(trial.status, trial.cause) for trial in result.trials] == [
        ("complete", None),
        ("rejected", "wrong_output"),
    ]


def test_the_same_study_passes_on_the_mended_build(tmp_path):
    result = sampled_ngram_study(BUILDS["0.32.0"], tmp_path)
    assert {(trial.output_check, trial.cause) for trial in result.trials + result.confirmation} == {
        ("passed", None)
    }
    _, ngram = result.trials
    assert ngram.acceptance.mean_accepted_length > 1.2
    assert ngram.acceptance.drafted_share < 0.9
    assert ngram.kv_cache_tokens > 2048
