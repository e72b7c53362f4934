import pytest

from spectune.search_spaces import catalog
from spectune.search_spaces.target import Target
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import offered, on, reason, space_for


def target(name):
    return Target(name, None, "", {})


@pytest.mark.parametrize(
    ("model", "version", "gpu", "backend"),
    [
        ("Amazon-FMR/Ergo", "0.36.0", "gfx950", "ROCM_AITER_FA"),
        ("moonshotai/Kimi-K3.1-Pro", "0.36.0", "gfx950", "TRITON_ATTN"),
        ("moonshotai/Kimi-K3", "0.36.0", "gfx950", "ROCM_AITER_MLA"),
        ("moonshotai/Kimi-K3", "0.29.0", "gfx950", None),
        ("moonshotai/Kimi-K3", "0.36.0", "gfx942", None),
        ("meta-models/Muse-Spark-Open-816B-A42B", "0.36.0", "gfx942", "ROCM_AITER_FA"),
        ("meta-models/Muse-Spark-Open-816B-A42B", "0.36.0", "gfx90a", None),
    ],
)
def test_a_draft_gets_the_recipes_backend_only_where_that_runs(model, version, gpu, backend):
    first, *_ = catalog.pairings(target(model), on(version, architecture=gpu))
    assert first.options.get("attention_backend") == backend


@pytest.mark.parametrize(
    ("model", "version", "gpu", "settings"),
    [
        ("Qwen/Qwen3.6-27B", "0.36.0", "gfx90a", None),
        ("Qwen/Qwen3.6-27B", "0.27.0", "gfx1201", None),
        ("Qwen/Qwen3.6-27B", "0.32.0", "gfx1201", "VLLM_ROCM_USE_AITER=1"),
        ("Qwen/Qwen3.6-27B", "0.32.0", "gfx1100", None),
        (
            "openai/gpt-oss-20b",
            "0.34.0",
            "gfx1100",
            "VLLM_ROCM_USE_AITER=1 --attention-backend ROCM_AITER_UNIFIED_ATTN",
        ),
        ("moonshotai/Kimi-K3", "0.30.0", "gfx950", "VLLM_ROCM_USE_AITER=1"),
        ("Qwen/Qwen3.8-27B", "0.36.0", "gfx942", None),
        (
            "/models/Qwen3.8-27B-FP8",
            "0.36.0",
            "gfx942",
            "VLLM_ROCM_USE_AITER=1 --attention-backend ROCM_AITER_FA",
        ),
    ],
)
def test_advice_holds_only_what_this_gpu_and_this_vllm_have(model, version, gpu, settings):
    advice = catalog.amd_advice(target(model), on(version, architecture=gpu))
    assert [text.partition(" uses ")[2].partition(",")[0] for text in advice] == (
        [settings] if settings else []
    )


def test_a_draft_that_the_recipe_rules_out_on_amd_is_tried_only_if_named(hub):
    model, draft = "zai-org/GLM-5.3", "incoai/GLM-5.3-DFlash2"
    hub.add(model, c.model())
    hub.add(draft, c.dflash(architectures=["DFlash2DraftModel"]))
    assert "unsupported on AMD" in reason(space_for(model, methods=["dflash"]), draft)
    assert offered(space_for(model, drafts=[draft])) == {("dflash", draft)}
    assert offered(space_for(model, on("0.36.0", "cuda"), methods=["dflash"])) == {("dflash", draft)}
