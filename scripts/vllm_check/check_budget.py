"""Every planned K starts, and is left enough tokens a step."""

import itertools
from collections.abc import Iterator
from typing import Any

from scripts.vllm_check.check_heads import head_probe
from scripts.vllm_check.check_runner import vllm_config
from scripts.vllm_check.engine import REFUSALS, engine
from scripts.vllm_check.probes import Probe, disagreement, head, model
from scripts.vllm_check.release import Release
from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.token_budget import FLAG, batch_limits, reserved_slots

_DEVICES: list[tuple[str, str, int]] = [
    *(("rocm", "MI300X", 192), ("rocm", "MI210", 64), ("cuda", "H100", 80), ("cuda", "A100", 80)),
    ("cpu", "", 0),
]
_PROBES = [
    Probe("dflash", head("dflash", "DFlashDraftModel", dflash_config={"block_size": 16})),
    head_probe("Qwen3DSparkModel"),
    head_probe("Eagle3LlamaForCausalLM"),
    Probe("draft_model", model()),
    Probe("draft_model", model(pard_token=3), options={"parallel_drafting": True}),
]


def check(release: Release) -> Iterator[str]:
    for (platform, device, gib), probe in itertools.product(_DEVICES, _PROBES):
        vllm = engine(release, platform)
        runtime = release.runtime(platform=platform, device=device, device_mib=gib * 1024, triton_on_cpu=True)
        vllm.platform.get_device_total_memory.return_value = gib * 2**30
        vllm.platform.get_device_name.return_value = device
        arguments: Any = vllm.source.module("vllm.engine.arg_utils").methods_of("EngineArgs")
        server = vllm.source.get("vllm.usage.usage_lib.UsageContext").OPENAI_API_SERVER
        tokens, sequences = (defaults[server] for defaults in arguments.get_batch_defaults(1))
        yield from disagreement(
            f"batch limits on {device or platform}", batch_limits(runtime), (tokens, sequences)
        )

        drafter = probe.vetting(runtime).drafter
        for length in drafter.lengths if drafter else ():
            assert drafter is not None
            budget = drafter.server_args.get(FLAG, tokens)
            limits = {"max_num_batched_tokens": budget, "max_num_seqs": sequences}
            config = vllm_config(vllm, probe, probe.loaded(vllm, length), {}, "scheduler", limits)
            what = f"{probe.method} {dict(probe.options)} at K={length} on {device or platform}"
            try:
                config._set_max_num_scheduled_tokens()
            except REFUSALS:
                yield f"{what} does not start"
                continue
            left = config.scheduler_config.max_num_scheduled_tokens
            reserved = sequences * reserved_slots(Speculation(probe.method, runtime, probe.options), length)
            yield from disagreement(f"tokens left by {what}", budget - reserved, left)
            if left < min(tokens, 8192) // 2:
                yield f"{what} is left {left} of {tokens} tokens a step"
