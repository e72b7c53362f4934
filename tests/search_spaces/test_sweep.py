"""Where a sweep is used, and its settings. `make check-vllm` runs those through vLLM's own graph code."""

from dataclasses import replace

import pytest
import yaml

from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.search_spaces.sweep import sizes_between, sweep_settings, why_no_sweep
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import on, space_for

EAGLE = Drafter("eagle3", "a/head", lengths=(1, 2, 3))
EAGER = {"enforce-eager": True}
V1, V2 = ({"VLLM_USE_V2_MODEL_RUNNER": value} for value in "01")


def deployed(flags, version="0.36.0", **changes):
    return on(version, server_args=flags, **changes)


@pytest.mark.parametrize(
    ("drafter", "runtime", "reason"),
    [
        (EAGLE, on("0.36.0"), None),
        (EAGLE, on("0.32.0"), None),
        (EAGLE, on("0.31.0"), "V2 always drafts"),
        (EAGLE, deployed(EAGER, "0.31.0"), "V2 always drafts"),
        (EAGLE, deployed(EAGER, "0.24.0", model=c.model()), "V2 always drafts"),
        (EAGLE, deployed(EAGER, "0.24.0", env=V1), None),
        (EAGLE, on("0.32.0", env=V1), "V1 gives up full"),
        (replace(EAGLE, env=V1), on("0.32.0"), "V1 gives up full"),
        (Drafter("draft_model"), on("0.32.0+cpu", "cpu"), None),
        (Drafter("draft_model"), on("0.33.0"), "V2 always drafts"),
        (Drafter("draft_model"), on("0.34.0"), None),
        (Drafter("ngram"), on("0.24.0+cpu", "cpu"), None),
        (Drafter("suffix"), on("0.36.0"), None),
        (Drafter("suffix"), deployed(EAGER, "0.32.0"), "cannot change"),
        (Drafter("ngram_gpu"), deployed(EAGER, "0.30.0"), "cannot change"),
        (Drafter("medusa"), on("0.36.0"), "not known"),
        (Drafter("dflash"), on("0.36.0"), "whole block"),
        (Drafter("mtp", mtp_modules=1), on("0.36.0", model={"num_mtp_modules": 3}), None),
        (Drafter("mtp", mtp_modules=3), on("0.36.0"), "several modules"),
        (Drafter("mtp"), on("0.36.0", model={"num_mtp_modules": 3}), "several modules"),
        (EAGLE.with_options({"parallel_drafting": True}), on("0.36.0"), "whole block"),
        (EAGLE.with_options({"enable_adaptive_verification": True}), on("0.36.0"), "adaptive"),
        (EAGLE.with_options({SCHEDULE_KEY: [[1, 4, 2]]}), on("0.36.0"), "already has"),
        (EAGLE, on("0.36.0", model={"model_type": "diffusion_gemma"}), "diffusion"),
        (EAGLE, deployed({"scheduler-cls": "a.B"}), "own --scheduler-cls"),
        (EAGLE, deployed({"data-parallel-size": 2}), "data parallelism"),
        (EAGLE, deployed({"pipeline-parallel-size": 2}), "pipeline parallelism"),
        (EAGLE, deployed({"tensor-parallel-size": 8}), None),
        (EAGLE, deployed({"monokernel": True}), "specialized"),
        (EAGLE, deployed({"additional-config": {"decode_backend": "latency_specialized"}}), "specialized"),
        (EAGLE, deployed({"optimization-level": 1}), "graph mode PIECEWISE"),
        (EAGLE, deployed({"max-cudagraph-capture-size": 1024}), "own graph sizes"),
        (EAGLE, deployed({"compilation-config": {"cudagraph_capture_sizes": [8]}}), "own graph sizes"),
        (EAGLE, deployed({"max-cudagraph-capture-size": 1024, **EAGER}), None),
        (EAGLE, deployed({"max-num-batched-tokens": 16}), "outgrow"),
        (EAGLE, deployed({"max-num-seqs": 35}), None),
        (EAGLE, deployed({"max-num-seqs": 34}), "--max-num-seqs 35 or more"),
        (EAGLE, deployed({"max-num-seqs": 8, **EAGER}), None),
    ],
)
def test_a_sweep_is_used_only_where_a_lowered_length_equals_a_launch_at_it(drafter, runtime, reason):
    given = why_no_sweep(drafter, runtime, [1, 32])
    assert given is None if reason is None else reason in given


def test_the_sizes_between_loads_leave_out_the_ends():
    assert [sizes_between(loads) for loads in ([1, 32], [24, 3], [8])] == [[2, 4, 8, 16], [4, 8, 16], []]


def test_without_graphs_a_sweep_needs_no_settings():
    assert sweep_settings(EAGLE, on("0.36.0+cpu", "cpu"), [0, 5, 2], [1, 8]) == ([[1, 4096, 5]], {})


def test_each_length_keeps_graphs_up_to_the_padded_loads_and_the_users_config_stays():
    runtime = deployed({"compilation-config": {"custom_ops": ["all"]}})
    schedule, settings = sweep_settings(EAGLE, runtime, [2, 0, 1], [1, 13])
    assert schedule == [[1, 14, 0], [15, 15, 1], [16, 4096, 2]]
    config = settings.pop("compilation-config")
    assert config.pop("prefill_cudagraph_capture_token_sizes")[:8] == [1, 2, 3, 4, 6, 8, 12, 16]
    assert (settings, config) == (
        {},
        {
            "custom_ops": ["all"],
            "decode_cudagraph_capture_request_sizes": [1, 14],
            "max_decode_cudagraph_capture_tokens": 512,
        },
    )


def test_spare_lengths_get_room_above_the_loads():
    schedule, settings = sweep_settings(EAGLE, deployed({"max-num-seqs": 12}), range(9), [8])
    assert (schedule[-1], settings["max-num-seqs"]) == ([16, 4096, 8], 16)


def test_before_034_one_token_count_serves_every_length_that_it_fits():
    _, settings = sweep_settings(EAGLE, on("0.32.0"), [2, 4, 6], [2, 100])
    # Two requests round up from 4 tokens at K=2, and from 8 at the others. 700 tokens outgrow the graphs.
    sizes = [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 500, 512]
    assert settings == {"compilation-config": {"cudagraph_capture_sizes": sizes}}


def test_spare_lengths_are_legal_and_leave_the_key_alone(hub):
    hub.add("a/target", c.model(model_type="deepseek_v3", num_nextn_predict_layers=3))
    hub.add("a/block", c.dflash())
    space = space_for("a/target", methods=["mtp", "ngram"], drafts=["a/block"])
    block, mtp, ngram = space.drafters
    assert (block.spare_lengths, ngram.spare_lengths) == ((), tuple(range(13, 33)))
    assert (mtp.spare_lengths, mtp.mtp_modules) == (tuple(range(9, 33, 3)), 3)
    assert mtp.key == replace(mtp, spare_lengths=(), mtp_modules=0).key
    assert ngram.with_options({"prompt_lookup_min": 1}).spare_lengths == ngram.spare_lengths


@pytest.mark.parametrize(
    ("entries", "flags", "spare"),
    [
        ([{"lengths": [2, 4]}], {}, []),
        ([{"lengths": [30]}, {}], {}, [31, 32]),
        ([{}], {"enable-lora": True}, [13, 14, 15]),  # 16,384 tokens a step verify 1,024 requests at K=15.
    ],
)
def test_listed_lengths_and_the_tokens_a_step_limit_the_spare_ones(hub, tmp_path, entries, flags, spare):
    hub.add("a/target", c.model())
    path = tmp_path / "space.yaml"
    path.write_text(yaml.safe_dump({"drafters": [{"method": "ngram", **entry} for entry in entries]}))
    (drafter,) = space_for("a/target", deployed(flags), space_file=path).drafters
    assert list(drafter.spare_lengths) == spare
