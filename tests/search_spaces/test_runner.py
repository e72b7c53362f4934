"""Each expected value is from the source of that release, to which scripts/vllm_check holds the rule."""

import pytest

from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.methods import variants_for
from spectune.search_spaces.runner import SWITCH, Speculation, runner_fault, uses_v2
from spectune.search_spaces.schedule import supports_schedule
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import offered, on, reason, space_for

V1, V2 = {SWITCH: "0"}, {SWITCH: "1"}
MOE = c.model(architectures=["Qwen3MoeForCausalLM"], num_experts=8)
DEEPSEEK = c.model(architectures=["DeepseekV4ForCausalLM"], n_routed_experts=8)
DFLASH2 = c.dflash(architectures=["DFlash2DraftModel"])
MIXED = c.dflash(layer_types=["sliding_attention", "full_attention"])


@pytest.mark.parametrize(
    ("method", "runtime", "expected"),
    [
        ("eagle3", on("0.24.0", model=c.model()), True),
        ("eagle3", on("0.24.0", model=c.model(architectures=["Gemma3ForCausalLM"])), False),
        ("eagle3", on("0.25.0", model=c.model(architectures=["Gemma3ForCausalLM"])), True),
        ("eagle3", on("0.28.0", model=MOE), False),
        ("eagle3", on("0.28.0", model=c.multimodal("qwen3_5", layer_types=["linear_attention"])), False),
        ("dspark", on("0.28.0", model=MOE), True),
        ("eagle3", on("0.29.0", model=MOE), True),
        ("mtp", on("0.31.0", model=DEEPSEEK), False),
        ("mtp", on("0.31.0", "cuda", model=DEEPSEEK), True),
        ("draft_model", on("0.30.0"), False),
        ("draft_model", on("0.31.0"), True),
        ("ngram", on("0.31.0"), False),
        ("ngram", on("0.32.0"), True),
        ("suffix", on("0.33.0"), False),
        ("eagle3", on("0.32.0", server_args={"enable-dbo": True}), False),
        ("eagle3", on("0.32.0+cpu", "cpu"), False),
        ("eagle3", on("0.32.0+cpu", "cpu", triton_on_cpu=True), True),
        ("eagle3", on("0.32.0+cpu", "cpu", env=V2), True),
        ("eagle3", on("0.36.0+cpu", "cpu"), True),
    ],
)
def test_the_runner_follows_the_release_the_method_the_model_and_the_machine(method, runtime, expected):
    speculation = Speculation(method, runtime)
    assert (uses_v2(speculation), runner_fault(speculation)) == (expected, None)


@pytest.mark.parametrize(
    ("speculation", "expected"),
    [
        (Speculation("dspark", on("0.32.0", env=V1)), f"dspark needs model runner V2, and {SWITCH}=0"),
        (Speculation("dspark", on("0.32.0+cpu", "cpu")), "needs triton-cpu; if this vLLM has it"),
        (Speculation("dspark", on("0.32.0+cpu", "cpu", env=V2, triton_on_cpu=False)), "does not have"),
        (Speculation("ngram", on("0.36.0+cpu", "cpu", triton_on_cpu=False)), "does not have"),
        (Speculation("dspark", on("0.30.0", model=DEEPSEEK)), f"on V1 unless you set {SWITCH}=1"),
        (Speculation("dspark", on("0.28.0", server_args={"enable-prompt-embeds": True})), "prompt-embeds"),
        (Speculation("dflash", on("0.32.0", env=V1), draft=DFLASH2), "needs model runner V2"),
        (Speculation("dflash", on("0.32.0+cpu", "cpu"), draft=MIXED), "sliding and full"),
        (Speculation("eagle3", on("0.28.0", model=MOE), {"rejection_sample_method": "block"}), "block"),
        (Speculation("ngram", on("0.31.0", env=V2)), "V2 does not support ngram"),
        (Speculation("draft_model", on("0.32.0", env=V2), {"parallel_drafting": True}), "parallel drafting"),
        (Speculation("ngram_gpu", on("0.32.0+cpu", "cpu")), "needs a GPU or model runner V2"),
        (Speculation("ngram", on("0.36.0", env=V1)), "only model runner V2"),
    ],
)
def test_what_the_runner_cannot_do_is_refused_with_the_cause(speculation, expected):
    assert expected in runner_fault(speculation)


def test_a_cpu_on_v2_runs_every_kind_of_draft_and_block_rejection(hub):
    drafts = {
        f"a/{kind}": c.speculator(kind, "a/target", block_size=4) for kind in ("eagle3", "dflash", "dspark")
    }
    for name, config in {"a/target": c.model(), "a/small": c.model(), **drafts}.items():
        hub.add(name, config)
    space = space_for("a/target", on("0.36.0+cpu", "cpu", greedy=False), drafts=[*drafts, "a/small"])
    sampled = ({"draft_sample_method": "probabilistic", "rejection_sample_method": "block"},)
    assert [drafter.variants for drafter in space.drafters] == [sampled] * 4

    space = space_for("a/target", on("0.32.0+cpu", "cpu"), drafts=list(drafts))
    assert offered(space) == {("eagle3", "a/eagle3"), ("dflash", "a/dflash")}
    assert "runner V2" in reason(space, "a/dspark")


def test_a_drafter_of_a_space_file_can_choose_its_own_runner(hub, tmp_path):
    hub.add("a/target", c.model(dspark_block_size=5))
    path = tmp_path / "space.yaml"
    path.write_text(f"drafters: [{{method: dspark, env: {{{SWITCH}: 1}}}}]")
    assert offered(space_for("a/target", on("0.32.0", env=V1), space_file=path)) == {("dspark", None)}


def test_a_parallel_draft_stays_on_v1_and_gets_nothing_that_needs_v2():
    runtime, options = (
        on("0.32.0", greedy=False, server_args={"tensor-parallel-size": 2}),
        {"parallel_drafting": True},
    )
    assert variants_for(Speculation("draft_model", runtime, options)) == (
        {"draft_sample_method": "probabilistic"},
    )
    assert not supports_schedule(Drafter("draft_model", options=options), runtime)
