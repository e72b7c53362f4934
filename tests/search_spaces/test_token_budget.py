import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.token_budget import FLAG, needed_budget
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import on, space_for


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        (on("0.24.0"), 8192 + 14 * 1024),
        (on("0.27.1", device_mib=192 * 1024), 8192 + 14 * 1024),
        (on("0.28.0"), None),
        (on("0.24.0", device_mib=32 * 1024), 2048 + 14 * 256),
        (on("0.24.0", "cuda", device="NVIDIA A100-SXM4-80GB", device_mib=80 * 1024), 2048 + 14 * 256),
        (on("0.24.0+cpu", "cpu"), 2048 + 14 * 128),
        (on("0.24.0", server_args={"max-num-seqs": 64}), None),
        (on("0.24.0", server_args={FLAG: "32k"}), None),
        (on("0.24.0", server_args={FLAG: 16384}), 8192 + 14 * 1024),
        (on("0.24.0", server_args={"performance-mode": "throughput"}), 8192 + 14 * 2048),
        (
            on("0.24.0", server_args={"no-enable-chunked-prefill": True, "max-model-len": 40000}),
            40000 + 14 * 1024,
        ),
        (on("0.36.0", server_args={"enable-lora": True, FLAG: 8192}), 16 * 1024),
    ],
)
def test_the_budget_is_raised_only_where_a_block_of_16_would_starve_the_server(runtime, expected):
    assert needed_budget(Speculation("dflash", runtime), 15) == expected


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.integers(256, 40000), st.integers(1, 2048), st.integers(1, 32), st.booleans())
def test_vllm_024_is_left_half_a_step_or_more_at_any_length(tokens, sequences, length, is_pard):
    runtime = on("0.24.0", server_args={FLAG: tokens, "max-num-seqs": sequences})
    drafter = (
        Speculation("draft_model", runtime, {"parallel_drafting": True})
        if is_pard
        else Speculation("dflash", runtime)
    )
    reserved, half = sequences * (length - 1 + is_pard), min(tokens, 8192) // 2
    raised = needed_budget(drafter, length)
    assert (raised or tokens) - reserved >= half
    assert (raised is None) == (tokens - reserved >= half)


def test_only_the_drafter_that_needs_it_gets_more_and_the_plan_says_so(hub):
    for name, config in {"a/target": c.model(), "a/block": c.dflash(), "a/head": c.eagle3()}.items():
        hub.add(name, config)
    space = space_for("a/target", on("0.24.0"), drafts=["a/block", "a/head"])
    assert [drafter.server_args for drafter in space.drafters] == [{FLAG: 22528}, {}]
    (note,) = space.notes
    assert "dflash a/block gets --max-num-batched-tokens 22528, and the baseline does not" in note
