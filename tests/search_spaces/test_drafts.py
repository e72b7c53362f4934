"""Which heads and drafts each release of vLLM loads, and at which K."""

import json
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spectune.search_spaces.lengths import LONGEST
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import on, space_for
from tests.tiny_checkpoints import write_config

PARALLEL = {"parallel_drafting": True}
PARD = c.model(pard_token=7, spd_type="pard")
DEEPSEEK = c.model(model_type="deepseek_v4", dspark_block_size=5, num_nextn_predict_layers=1)
INKLING2 = c.model(model_type="inkling2", mtp_config={"block_size": 8})


@pytest.fixture
def plan(tmp_path_factory):
    """Gives the one drafter of a space, or the reason that there is none."""
    root, numbers = tmp_path_factory.mktemp("models"), count()  # vLLM would read words in a test's name.

    def plan(runtime, draft=None, *, target=None, method=None, name="checkpoint", files=()):
        folder = root / str(next(numbers))
        model = write_config(folder / ("target" if draft else name), target or c.model())
        for path, content in dict(files).items():
            (model / path).parent.mkdir(exist_ok=True)
            (model / path).write_text(json.dumps(content))
        drafts = [str(write_config(folder / name, draft))] if draft else []
        space = space_for(model, on(runtime) if isinstance(runtime, str) else runtime, drafts=drafts)
        found = [d for d in space.drafters if draft or d.method == method]
        (outcome,) = found or [s.reason for s in space.skipped if draft or s.method == method]
        return outcome

    return plan


@pytest.mark.parametrize(
    ("target", "first", "before"),
    [
        (c.model(model_type="qwen3_next"), "0.24.0", None),
        (
            c.model(architectures=["MiMoForCausalLM"], model_type="qwen2", num_nextn_predict_layers=1),
            "0.24.0",
            None,
        ),
        (c.model(architectures=["LongcatFlashForCausalLM"], model_type=None), "0.24.0", None),
        (c.multimodal("qwen4_exp"), "0.29.0", "0.28.0"),
        (c.multimodal("qwen4_moe", mtp_num_hidden_layers=1), "0.36.0", "0.35.0"),
        (c.model(num_mtp_layers=1), "0.33.0", "0.32.0"),
        (
            {"architectures": ["NemotronH_Omni_Reasoning_V3"], "llm_config": {"num_nextn_predict_layers": 1}},
            "0.29.0",
            "0.28.0",
        ),
    ],
)
def test_a_models_mtp_head_is_found_from_the_release_that_runs_it(plan, target, first, before):
    assert plan(first, target=target, method="mtp").lengths == tuple(range(1, 9))
    if before:
        assert f"needs vLLM {first[:4]} or later" in plan(before, target=target, method="mtp")


@pytest.mark.parametrize(
    ("target", "tensor", "expected"),
    [
        (c.model(model_type="qwen3_next"), "model.layers.0.mlp.weight", "no weights"),
        (c.model(model_type="qwen3_next", num_nextn_predict_layers=0), "mtp.fc.weight", "declares no"),
        (c.model(model_type="deepseek_v3"), "mtp.fc.weight", "declares no"),
        (c.model(model_type="longcat_flash_ngram"), "mtp.fc.weight", "0.31 or earlier"),
        (
            {
                "model_type": "kimi_k25",
                "text_config": c.model(model_type="deepseek_v3", num_nextn_predict_layers=1),
            },
            "mtp.fc.weight",
            "not known",
        ),
    ],
)
def test_an_mtp_head_that_is_not_there_or_not_run_is_left_out(plan, target, tensor, expected):
    index = {"model.safetensors.index.json": {"weight_map": {tensor: "a"}}}
    assert expected in plan("0.36.0", target=target, method="mtp", files=index)


def test_a_dspark_head_in_the_models_own_subfolder_needs_no_option(plan):
    files = {"dspark/config.json": c.dspark(architectures=["DSparkMiniMaxDraftModel"], block_size=3)}
    model = {"target": c.multimodal("minimax_m3_vl"), "method": "dspark", "files": files}
    drafter = plan("0.34.0", **model)
    assert (drafter.draft, drafter.options, drafter.lengths) == (None, {}, (1, 2, 3))
    assert "0.34 or later" in plan("0.33.0", **model)


@pytest.mark.parametrize(
    ("runtime", "target", "method", "lengths"),
    [
        ("0.25.0", DEEPSEEK, "dspark", [1, 2, 3, 4, 5]),
        ("0.26.0", DEEPSEEK, "dspark", [5]),
        ("0.27.1", DEEPSEEK, "dspark", [5]),
        ("0.28.0", DEEPSEEK, "dspark", [1, 2, 3, 4, 5]),
        ("0.27.0", DEEPSEEK | {"num_nextn_predict_layers": 3}, "dspark", [6]),
        ("0.30.0", DEEPSEEK | {"num_nextn_predict_layers": 3}, "dspark", [1, 2, 3]),
        (on("0.36.0", "cuda"), INKLING2, "dspark", [7]),
        ("0.36.0", INKLING2, "dspark", [1, 2, 3, 4, 5, 6, 7]),
        ("0.36.0", {"dim": 64, "mtp": {"depth": 3, "dspark": {"markov_rank": 8}}}, "dspark", [1, 2, 3]),
        (
            "0.27.0",
            c.model(model_type="inkling_mm_model", mtp_config={"num_nextn_predict_layers": 8}),
            "mtp",
            [1],
        ),
        (
            "0.36.0",
            c.model(architectures=["MiMoV2ForCausalLM"], num_nextn_predict_layers=3),
            "mtp",
            range(1, 9),
        ),
    ],
)
def test_k_stays_within_the_floor_and_the_cap_of_the_release(plan, runtime, target, method, lengths):
    assert plan(runtime, target=target, method=method).lengths == tuple(lengths)


@pytest.mark.parametrize(
    ("version", "draft", "method", "options"),
    [
        ("0.24.0", PARD, "draft_model", PARALLEL),
        ("0.33.0", c.speculator("peagle", "a/target"), "eagle3", PARALLEL),
        ("0.32.0", c.eagle3(ptd_token_id=7), "eagle3", PARALLEL),
        ("0.36.0", c.model(architectures=["BrandNewForCausalLM"], model_type="brand_new"), "draft_model", {}),
        ("0.36.0", c.model(architectures=["LagunaForCausalLM"]), "draft_model", {}),
        ("0.36.0", c.model(model_type="nemotron_h"), "draft_model", {}),
        ("0.36.0", c.model(architectures=["LlamaForCausalLM"], draft_vocab_size=10), "eagle3", {}),
        ("0.36.0", c.model(eagle_config={"eagle_aux_hidden_state_layer_ids": [1, 16, 29]}), "eagle3", {}),
        ("0.29.0", c.dspark(architectures=["DSparkDraftModel"]), "dspark", {}),
        ("0.28.0", c.dflash(architectures=["MuseGlimmerAssistantModel"]), "dflash", {}),
        ("0.35.0", c.dflash(sample_from_anchor=True), "dflash", {}),
        ("0.24.0", c.model(model_type="deepseek_v3", num_nextn_predict_layers=1), "mtp", {}),
        ("0.37.0", c.dflash(architectures=["TomorrowsDraftModel"]), "dflash", {}),
    ],
)
def test_a_draft_that_vllm_loads_is_planned_with_what_it_needs(plan, version, draft, method, options):
    drafter = plan(version, draft)
    assert (drafter.method, drafter.options) == (method, options)
    assert 12 in drafter.lengths or not options


@pytest.mark.parametrize(
    ("version", "draft", "expected"),
    [
        ("0.36.0", c.speculator("mtp", "a/target"), "does not load speculators drafts of type mtp"),
        (
            "0.36.0",
            c.speculator("eagle3", "t", transformer_layer_config={"model_type": "gemma3"}),
            "llama or qwen3",
        ),
        ("0.28.0", c.speculator("dflash2", "a/target"), "0.29 or later"),
        ("0.36.0", c.dflash(architectures=["DominoDraftModel"]), "does not load the DominoDraftModel"),
        ("0.36.0", c.dflash(architectures=["DFlashNextDraftModel"]), "does not load"),
        ("0.36.0", c.dflash(dflash_config={"projector_type": "domino"}), "Domino"),
        ("0.36.0", c.dspark(architectures=["LlamaDSparkModel"]), "does not load"),
        ("0.28.0", c.dspark(architectures=["DSparkDraftModel"]), "0.29 or later"),
        ("0.36.0", c.eagle3(architectures=["Qwen3MoeForCausalLMEagle3"]), "does not load"),
        ("0.36.0", c.model(architectures=["LSTMSpeculator"]), "does not load"),
        ("0.36.0", c.model(target_layer_ids=[1]), "does not load"),
        ("0.36.0", c.multimodal("qwen3_5", hidden_size=16), "as an MTP head, never as a draft model"),
        ("0.34.0", c.dflash(sample_from_anchor=True), "0.35 or later"),
        ("0.25.0", c.dflash(layer_types=["sliding_attention", "full_attention"]), "0.26 or later"),
        ("0.34.0", PARD, "0.33 or earlier"),
        ("0.34.0", c.speculator("peagle", "a/target"), "P-EAGLE needs vLLM 0.33 or earlier"),
        ("0.33.0", c.eagle3(architectures=["PEagleDraftModel"]), "spectune does not search"),
        ("0.32.0", {"model_type": "medusa"}, "spectune does not search"),
        ("0.33.0", {"model_type": "medusa"}, "0.32 or earlier"),
        ("0.24.0", {"model_type": "mlp_speculator"}, "has no model for"),
    ],
)
def test_a_draft_that_is_left_out_gets_a_reason_that_is_true_of_this_vllm(plan, version, draft, expected):
    assert expected in plan(version, draft)


@pytest.mark.parametrize("name", ["Eagle3-trials/small", "my-dflash", "EAGLE-1B"])
def test_a_word_in_the_path_that_would_overrule_the_method_is_pointed_out(plan, name):
    native = {"target": c.model(model_type="qwen3_next"), "method": "mtp", "name": name}
    assert "would run it as" in plan("0.33.0", c.model(), name=name)
    assert "would run it as" in plan("0.33.0", **native)
    assert plan("0.33.0", c.dflash(), name=name).method == "dflash"
    assert plan("0.34.0", c.model(), name=name).method == "draft_model"


KEYS = (
    *("architectures", "model_type", "speculators_model_type", "speculators_config", "text_config", "mtp"),
    *("mtp_config", "dflash_config", "layer_types", "block_size", "dspark_block_size", "sample_from_anchor"),
    *("num_nextn_predict_layers", "transformer_layer_config", "pard_token", "markov_rank"),
)
VALUES = (
    None,
    True,
    -1,
    0,
    1,
    3,
    999,
    "x",
    "inkling2",
    "deepseek_v4",
    [],
    [3],
    ["DSpineDraftModel"],
    {},
    {"depth": 99},
)
ODD_FIELDS = st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES), max_size=4)


@settings(
    derandomize=True, max_examples=60, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.sampled_from([c.model(), c.dflash(), c.dspark(), DEEPSEEK]), ODD_FIELDS, st.integers(24, 36))
def test_any_config_gives_a_reason_or_lengths_that_can_be_launched(plan, draft, odd, minor):
    outcome = plan(f"0.{minor}.0", draft | odd)
    assert isinstance(outcome, str) or 1 <= outcome.lengths[0] <= outcome.lengths[-1] <= LONGEST


@pytest.mark.parametrize("weight_map", [7, [None], {}])
def test_an_index_that_lists_nothing_does_not_rule_out_an_mtp_head(plan, weight_map):
    index = {"model.safetensors.index.json": {"weight_map": weight_map}}
    assert plan("0.36.0", target=c.model(model_type="qwen3_next"), method="mtp", files=index).method == "mtp"
