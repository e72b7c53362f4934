"""The model runner that a launch gets, and the tokens a step that it is left with."""

import ast
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from scripts.vllm_check.check_heads import built_in_dspark, family_member, head_probe
from scripts.vllm_check.engine import Engine, ModelConfig, Unset, engine, parallel_config
from scripts.vllm_check.probes import Probe, disagreement, head, model
from scripts.vllm_check.release import Release, strings_in
from spectune.search_spaces.drafter import SCHEDULE_KEY
from spectune.search_spaces.drafts import HEADS
from spectune.search_spaces.runner import (
    SWITCH,
    V1_MODELS_ON_ROCM,
    V2_MODELS,
    Speculation,
    runner_fault,
    uses_v2,
)

#: Each sets one thing that a runner has been without: spectune's spelling, then vLLM's config and fields.
_DEPLOYMENTS: list[tuple[dict[str, Any], str, dict[str, Any]]] = [
    ({"enable-dbo": True}, "parallel", {"enable_dbo": True, "use_ubatching": True}),
    ({"enable-elastic-ep": True}, "parallel", {"enable_elastic_ep": True}),
    ({"pipeline-parallel-size": 2}, "parallel", {"pipeline_parallel_size": 2}),
    ({"enable-return-routed-experts": True}, "model", {"enable_return_routed_experts": True}),
    ({"enable-prompt-embeds": True}, "model", {"enable_prompt_embeds": True}),
    ({"logits-processors": "a:B"}, "model", {"logits_processors": ["a:B"]}),
    ({"logprobs-mode": "raw_logits"}, "model", {"logprobs_mode": "raw_logits"}),
    ({"kv-sharing-fast-prefill": True}, "cache", {"kv_sharing_fast_prefill": True}),
    ({"mamba-cache-mode": "all"}, "cache", {"mamba_cache_mode": "all"}),
    ({"compilation-config": {"mode": 1}}, "compilation", {"mode": 1}),
    ({"ec-transfer-config": {"ec_role": "ec_both"}}, "ec_transfer", {}),
    (
        {"compilation-config": {"pass_config": {"enable_sp": True}}, "tensor-parallel-size": 2},
        "compilation",
        {"pass_config": Unset(enable_sp=True)},
    ),
]
#: What vLLM can find against a runner and no probe tries, by part of its message.
_NOT_MODELLED = (
    *("prefill context parallel", "external_launcher", "align cache mode", "diffusion", "batch-sharded"),
    *("async scheduling", "heterogeneous", "Parse 3.5", "adaptive verification with"),
)
_LISTS = ("_get_v1_model_runner_unsupported_features", "_get_v2_model_runner_unsupported_features")


def check(release: Release) -> Iterator[str]:
    met: set[str] = set()
    for what, probe, platform, deployment in _launches(release):
        for switch, has_triton in itertools.product((None, False, True), {True, platform != "cpu"}):
            vllm = engine(release, platform, has_triton=has_triton)
            env = {} if switch is None else {SWITCH: str(int(switch))}
            runtime = release.runtime(
                platform=platform, env=env, server_args=deployment[0], model=probe.target
            )
            runtime = replace(runtime, triton_on_cpu=has_triton)
            speculation = Speculation(probe.method, runtime, probe.options, probe.draft or {})
            ours = "refused" if runner_fault(speculation) else "V2" if uses_v2(speculation) else "V1"
            if theirs := _runner(vllm, probe, switch, deployment, met):
                where = f"{platform}{'' if has_triton else ' without Triton'}"
                yield from disagreement(f"{what} on {where} with {env | deployment[0]}", ours, theirs)
    for message in sorted(_messages(release) - met):
        if not any(part in message for part in _NOT_MODELLED):
            yield f"a runner does not support {message!r}, and no probe tries it"


def _launches(release: Release) -> Iterator[tuple[str, Probe, str, Any]]:
    plain: Any = ({}, "cache", {})
    eagle3 = head_probe("Eagle3LlamaForCausalLM")
    mixed = head("dflash", "DFlashDraftModel", layer_types=["sliding_attention", "full_attention"])
    probes = {name: head_probe(name) for name in HEADS if HEADS[name].method != "eagle"} | {
        **{method: Probe(method) for method in ("ngram", "ngram_gpu", "suffix")},
        "a draft model": Probe("draft_model", model()),
        "PARD": Probe("draft_model", model(pard_token=3), options={"parallel_drafting": True}),
        "mixed attention": Probe("dflash", mixed),
        "built-in DSpark": built_in_dspark("deepseek_v4", architectures=["DeepseekV4ForCausalLM"]),
        "Step 5": Probe("suffix", target=family_member("Step5ForCausalLM", 1)),
    }
    options = {
        "enable_adaptive_verification": True,
        "draft_lm_head_quantization": "fp8",
        SCHEDULE_KEY: [[1, 1, 1]],
    }
    for key in options.keys() & release.fields("config/speculative.py", "SpeculativeConfig"):
        probes[key] = replace(eagle3, options={key: options[key]})
        probes[f"dspark with {key}"] = replace(head_probe("Qwen3DSparkModel"), options={key: options[key]})
    for (what, probe), platform in itertools.product(probes.items(), ("rocm", "cpu")):
        yield what, probe, platform, plain
        if probe.draft and probe.target == model():
            yield (
                f"{what} for a MoE",
                replace(probe, target=model("OtherForCausalLM", num_experts=8)),
                platform,
                plain,
            )
    yield from (("eagle3", eagle3, "rocm", deployment) for deployment in _DEPLOYMENTS)
    targets = [model("OtherForCausalLM"), model("OtherForCausalLM", full_attention_interval=4)]
    named = strings_in(ast.parse(release.read("config/vllm.py"))) | {*V2_MODELS, *V1_MODELS_ON_ROCM}
    targets += [model(name, num_experts=8) for name in sorted(named & release.models.keys() - HEADS.keys())]
    for target, platform in itertools.product(targets, ("rocm", "cuda")):
        for probe in (eagle3, head_probe("Qwen3DSparkModel")):
            yield (
                f"{probe.method} for {target['architectures'][0]}",
                replace(probe, target=target),
                platform,
                plain,
            )


def _runner(vllm: Engine, probe: Probe, switch: bool | None, deployment: Any, met: set[str]) -> str | None:
    """V1, V2 or refused; None if this release does not have the drafter at all."""
    speculative = probe.loaded(vllm, 6 if "Omni" in str(probe.draft) else 5)
    if speculative is None:
        return None
    vllm.envs.VLLM_USE_V2_MODEL_RUNNER = switch
    config = vllm_config(vllm, probe, speculative, *deployment)
    has_triton = vllm.stand_ins["HAS_TRITON"]
    if not hasattr(type(config), "use_v2_model_runner"):
        assert f'"{SWITCH}"' in vllm.release.read("platforms/interface.py"), (
            "vLLM no longer refuses the switch"
        )
        return "V2" if has_triton and switch is not False else "refused"
    against: dict[str, list[str]] = {
        name: getattr(config, name)() if getattr(config, name) else [] for name in _LISTS
    }
    met.update(*against.values())
    if config.use_v2_model_runner:
        return "refused" if against[_LISTS[1]] or not has_triton else "V2"
    # Before it had a list for V1, vLLM went on and failed later.
    needs_v2 = speculative.method == "dspark" or speculative.__dict__.get("enable_adaptive_verification")
    needs_v2 = needs_v2 or any(
        test and test() for test in (config._dflash_needs_multi_kv_group, config._is_dflash2_draft)
    )
    lacks_gpu = speculative.method == "ngram_gpu" and vllm.platform.is_cpu()
    return "refused" if against[_LISTS[0]] or needs_v2 or lacks_gpu else "V1"


def vllm_config(
    vllm: Engine,
    probe: Probe,
    speculative: Any,
    flags: Mapping[str, Any],
    part: str,
    fields: Mapping[str, Any],
) -> Any:
    parts = {
        "model": ModelConfig(vllm, probe.target_folder),
        "parallel": parallel_config(tensor_parallel_size=flags.get("tensor-parallel-size", 1)),
        "compilation": Unset(pass_config=Unset(), cudagraph_mode="FULL"),
        **{name: Unset() for name in ("attention", "cache", "scheduler")},
    }
    vars(parts.setdefault(part, Unset())).update(fields)
    return vllm.vllm_config(speculative_config=speculative, **{f"{n}_config": p for n, p in parts.items()})


def _messages(release: Release) -> set[str]:
    functions = filter(None, (release.function("config/vllm.py", name) for name in _LISTS))
    calls = (node for function in functions for node in ast.walk(function) if isinstance(node, ast.Call))
    appended = (call.args[0] for call in calls if ast.unparse(call.func) == "unsupported.append")
    return {str(message.value) for message in appended if isinstance(message, ast.Constant)}
