"""The nine targets of AMD's study get every drafter that it used, with the settings that it needed."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from spectune import search_spaces
from tests.search_spaces import checkpoints as c
from tests.search_spaces.checkpoints import ROCM, offered, space_for
from tests.stand_in.scenario import COMMAND
from tests.stand_in.smi import Machine

TRITON = {"attention_backend": "TRITON_ATTN"}
GEMMA_BLOCK = (TRITON, {"attention-backend": "TRITON_ATTN", "gpu-memory-utilization": 0.8})
BATCH = ({}, {"max-num-batched-tokens": 16384})
PLAIN = ({}, {})


def qwen(name, model_type, mtp=PLAIN):
    drafters = [("mtp", None, None, mtp), ("dflash", f"z-lab/{name}-DFlash", c.dflash(), PLAIN)]
    return {f"Qwen/{name}": (c.multimodal(model_type, mtp_num_hidden_layers=1), drafters)}


def gemma(name, eagle3, *more):
    speculator = c.speculator("eagle3", f"google/{name}")
    drafters = [
        ("mtp", f"google/{name}-assistant", c.assistant(), PLAIN),
        ("eagle3", f"RedHatAI/{name}-speculator.eagle3", speculator, eagle3),
        ("dflash", f"z-lab/{name}-DFlash", c.dflash(), GEMMA_BLOCK),
    ]
    return {f"google/{name}": (c.multimodal("gemma4"), [*drafters, *more])}


GEMMA_DSPARK = c.speculator("dspark", "google/gemma-4-31B-it", block_size=8)
QWEN_EAGLE3 = c.speculator("eagle3", "Qwen/Qwen3-8B")
STUDY = {
    **gemma("gemma-4-26B-A4B-it", ({}, {"gpu-memory-utilization": 0.8})),
    **gemma(
        "gemma-4-31B-it",
        PLAIN,
        ("dspark", "RedHatAI/gemma-4-31B-it-speculator.dspark", GEMMA_DSPARK, GEMMA_BLOCK),
    ),
    **qwen("Qwen3.5-27B", "qwen3_5"),
    **qwen("Qwen3.5-122B-A10B", "qwen3_5_moe"),
    **qwen("Qwen3.6-27B", "qwen3_5"),
    **qwen("Qwen3.6-35B-A3B", "qwen3_5_moe", mtp=({"moe_backend": "triton"}, {})),
    "Qwen/Qwen3-8B": (
        c.model(),
        [
            ("eagle3", "RedHatAI/Qwen3-8B-Thinking-speculator.eagle3", QWEN_EAGLE3, PLAIN),
            ("dflash", "z-lab/Qwen3-8B-DFlash-b16", c.dflash(), BATCH),
            ("dspark", "deepseek-ai/dspark_qwen3_8b_block7", c.dspark(), BATCH),
        ],
    ),
    "moonshotai/Kimi-K2.5": (
        c.multimodal("kimi_k25", num_nextn_predict_layers=0),
        [
            ("eagle3", "lightseekorg/kimi-k2.5-eagle3-mla", c.eagle3(kv_lora_rank=8), PLAIN),
            ("dflash", "z-lab/Kimi-K2.5-DFlash", c.dflash(), PLAIN),
        ],
    ),
    "MiniMaxAI/MiniMax-M3-MXFP8": (
        c.multimodal("minimax_m3_vl"),
        [("eagle3", "Inferact/MiniMax-M3-EAGLE3", c.eagle3(), (TRITON, {}))],
    ),
}


def publish(hub, target):
    config, drafters = STUDY[target]
    hub.add(target, config)
    for _, draft, draft_config, _ in drafters:
        if draft:
            hub.add(draft, draft_config)


@pytest.mark.parametrize("target", STUDY)
def test_every_drafter_of_the_study_is_offered_with_its_settings(hub, target):
    publish(hub, target)
    hub.allows_search = False
    drafters = {
        (drafter.method, drafter.draft): drafter for drafter in space_for(target, c.on("0.32.0")).drafters
    }
    for method, draft, _, settings in STUDY[target][1]:
        drafter = drafters[method, draft]
        assert (drafter.options, drafter.server_args) == settings
        assert drafter.lengths == tuple(range(1, {"dflash": 15, "dspark": 7}.get(method, 8) + 1))
        assert drafter.revision == (draft and hub.repositories[draft].commit)


def test_the_share_of_memory_is_left_to_a_vllm_that_measures_it(hub):
    publish(hub, "google/gemma-4-31B-it")
    (drafter,) = space_for("google/gemma-4-31B-it", c.on("0.34.0"), methods=["dflash"]).drafters
    assert drafter.server_args == {"attention-backend": "TRITON_ATTN"}


def test_rocm_settings_stay_off_other_platforms(hub):
    publish(hub, "google/gemma-4-31B-it")
    space = space_for("google/gemma-4-31B-it", replace(ROCM, platform="cuda"), methods=["dflash"])
    assert [(d.options, d.server_args, d.fallbacks) for d in space.drafters] == [({}, {}, ())]


@pytest.mark.parametrize(("deployed", "needed"), [("32k", {}), (8192, BATCH[1])])
def test_a_bound_that_the_deployment_already_meets_is_not_overridden(hub, deployed, needed):
    publish(hub, "Qwen/Qwen3-8B")
    runtime = replace(ROCM, server_args={"max-num-batched-tokens": deployed})
    (drafter,) = space_for("Qwen/Qwen3-8B", runtime, drafts=["z-lab/Qwen3-8B-DFlash-b16"]).drafters
    assert drafter.server_args == needed


def test_advice_names_only_the_recipe_settings_that_the_deployment_lacks(hub):
    publish(hub, "Qwen/Qwen3.6-27B")

    def advice(**changes):
        return "".join(space_for("Qwen/Qwen3.6-27B", replace(ROCM, **changes), methods=["ngram"]).advice)

    aiter, backend = {"VLLM_ROCM_USE_AITER": "True"}, {"attention-backend": "rocm_aiter_fa"}
    assert "uses VLLM_ROCM_USE_AITER=1 --attention-backend ROCM_AITER_FA," in advice()
    assert "uses --attention-backend ROCM_AITER_FA," in advice(env=aiter)
    assert advice(env=aiter, server_args=backend) == advice(platform="cuda") == ""


@pytest.mark.parametrize(
    ("example", "target", "count"),
    [("mi300x", "Qwen/Qwen3-8B", 4), ("mi355x", "MiniMaxAI/MiniMax-M3-MXFP8", 2)],
)
def test_the_shipped_examples_are_accepted_whole(hub, example, target, count):
    publish(hub, target)
    hub.add("Inferact/MiniMax-M3-EAGLE3-GQA", c.eagle3())
    space = space_for(target, space_file=Path(search_spaces.__file__).parent / f"examples/{example}.yaml")
    assert (len(offered(space)), space.skipped) == (count, ())


@pytest.mark.parametrize("target", STUDY)
def test_the_plan_command_on_an_mi300x_lists_them(hub, study, target):
    publish(hub, target)
    study.set_scenario(version="0.32.0")
    env = {**study.env, **hub.env, "HF_HUB_OFFLINE": "0", "PATH": Machine().install(study.root / "bin")}
    command = [sys.executable, "-m", "spectune", "plan", "--json", "--model", target, "--vllm", COMMAND]
    plan = json.loads(subprocess.run(command, env=env, check=True, capture_output=True).stdout)
    listed = {(d["method"], d["draft"]): (d["options"], d["server_args"]) for d in plan["drafters"]}
    assert {
        (method, draft): settings for method, draft, _, settings in STUDY[target][1]
    }.items() <= listed.items()
