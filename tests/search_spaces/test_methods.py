from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.drafts import draft_method
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.methods import METHODS, fallbacks_for, refuse_lossy, variants_for
from spectune.search_spaces.names import model_name
from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.schedule import supports_schedule
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import ROCM

QUICK = settings(derandomize=True, max_examples=40, database=None, deadline=None)


@pytest.mark.parametrize(
    ("name", "config", "method", "lengths"),
    [
        ("a/b", c.dflash(), "dflash", range(1, 16)),
        ("a/b", c.dflash(block_size=8, sample_from_anchor=True), "dflash", range(1, 9)),
        ("a/b", c.dflash(architectures=["DSpineDraftModel"]), "dflash", [15]),
        ("a/b", c.speculator("dflash2", "t", block_size=8), "dflash", range(1, 8)),
        ("a/b", c.dspark(), "dspark", range(1, 8)),
        ("a/b", c.speculator("dspark", "t", block_size=7), "dspark", range(1, 7)),
        ("a/b", c.dspark(architectures=["Qwen3OmniDSparkModel"]), "dspark", [7]),
        ("a/b", c.assistant(), "mtp", range(1, 9)),
        ("a/b", c.model(draft_vocab_size=10), "eagle3", range(1, 9)),
        ("a/EAGLE-Fox", c.model(num_hidden_layers=1), "eagle", range(1, 9)),
        ("a/Eagle-1B", c.model(), "draft_model", range(1, 9)),
    ],
)
def test_method_and_lengths_come_from_the_config(name, config, method, lengths):
    assert draft_method(name, config) == method
    assert list(METHODS[method].lengths(Speculation(method, ROCM, draft=config)).searched) == list(lengths)


@QUICK
@given(st.integers(1, 10), st.integers(1, 64))
def test_mtp_lengths_follow_the_rule_that_vllm_enforces(layers, length):
    runtime = replace(ROCM, model={"text_config": {"num_nextn_predict_layers": layers}})
    lengths = METHODS["mtp"].lengths(Speculation("mtp", runtime))
    assert (length in lengths.legal) != (length > layers and length % layers != 0)
    assert set(lengths.searched) <= set(lengths.legal)


@QUICK
@given(
    st.lists(st.sampled_from(["-FP8", "-dynamic", "-quantized.w4a16", "-GPTQ-Int4", "_AWQ", "-qat-w4a16-ct"]))
)
def test_quantisation_suffixes_do_not_change_which_model_it_is(suffixes):
    assert model_name("someone/Qwen3.5-27B" + "".join(suffixes)) == "qwen3.5-27b"


@pytest.mark.parametrize(
    ("method", "changes", "keys"),
    [
        ("eagle3", {}, ["enable_adaptive_verification"]),
        ("eagle3", {"server_args": {"enforce-eager": True}}, []),
        ("eagle3", {"vllm_version": "0.24.0", "greedy": False}, ["draft_sample_method"]),
        ("eagle3", {"server_args": {"compilation-config": {"cudagraph_mode": "PIECEWISE"}}}, []),
        ("eagle3", {"vllm_version": "0.32.0", "env": {"VLLM_USE_V2_MODEL_RUNNER": "0"}}, []),
        ("eagle3", {"vllm_version": "0.29.0"}, []),
        ("dspark", {"vllm_version": "0.29.0"}, ["enable_adaptive_verification"]),
        ("draft_model", {"vllm_version": "0.32.0", "platform": "cpu", "greedy": False}, []),
        ("draft_model", {"platform": "cpu", "greedy": False}, ["draft_sample_method"]),
        ("draft_model", {"vllm_version": "0.24.0", "server_args": {"tensor-parallel-size": 2}}, []),
        (
            "draft_model",
            {"greedy": False, "server_args": {"tensor-parallel-size": 2}},
            ["draft_sample_method", "draft_tensor_parallel_size"],
        ),
    ],
)
def test_only_variants_that_can_matter_are_offered(method, changes, keys):
    variants = variants_for(Speculation(method, replace(ROCM, **changes)))
    assert [next(iter(variant)) for variant in variants] == keys


MLA = {"kv_lora_rank": 512}


@pytest.mark.parametrize(
    ("method", "options", "config", "gpu", "backends"),
    [
        ("dflash", {}, {}, "gfx942", ["TRITON_ATTN", "ROCM_AITER_FA"]),
        ("dflash", {"attention_backend": "triton_attn"}, {}, "gfx950", ["ROCM_ATTN", "ROCM_AITER_FA"]),
        ("dflash", {}, {}, "N/A", ["TRITON_ATTN", "ROCM_AITER_FA"]),
        ("dflash", {}, {}, "gfx90a", ["TRITON_ATTN"]),
        ("dflash", {}, {}, "gfx1201", ["TRITON_ATTN"]),
        ("eagle3", {}, MLA, "gfx942:sramecc+:xnack-", ["ROCM_AITER_MLA"]),
        ("eagle3", {}, MLA, "gfx1100", []),
        ("dspark", {}, MLA, "gfx942", []),
        ("dspark", {}, MLA, "gfx950", ["ROCM_AITER_MLA"]),
        ("ngram", {}, {}, "gfx942", []),
    ],
)
def test_fallbacks_are_the_other_backends_that_the_draft_and_the_gpu_have(
    method, options, config, gpu, backends
):
    fallbacks = fallbacks_for(Speculation(method, replace(ROCM, architecture=gpu), options, config))
    assert [change["attention_backend"] for change in fallbacks] == backends


@pytest.mark.parametrize(
    "config",
    [
        {"rejection_sample_method": "synthetic"},
        {"rejection_sample_method": "fly"},
        {"synthetic_acceptance_length": 3},
        {"fly_window_size": 2},
    ],
)
def test_lossy_settings_are_refused_by_name(config):
    refuse_lossy({"rejection_sample_method": "block", "fly_window_size": None})
    with pytest.raises(SpaceError, match=next(iter(config))):
        refuse_lossy(config)


@pytest.mark.parametrize(
    ("method", "changes", "supported"),
    [
        ("eagle3", {"vllm_version": "0.24.0"}, True),
        ("eagle3", {"server_args": {"data-parallel-size": 2}}, False),
        ("ngram", {"vllm_version": "0.32.0", "platform": "cpu"}, True),
        ("ngram_gpu", {"vllm_version": "0.24.0"}, False),
        ("suffix", {"vllm_version": "0.32.0"}, False),
        ("suffix", {}, True),
        ("suffix", {"platform": "cpu"}, True),
        ("eagle3", {"vllm_version": "0.24.0", "env": {"VLLM_USE_V2_MODEL_RUNNER": "1"}}, False),
        ("medusa", {}, False),
    ],
)
def test_a_schedule_is_supported_only_where_vllm_honours_it(method, changes, supported):
    assert supports_schedule(Drafter(method), replace(ROCM, **changes)) == supported
