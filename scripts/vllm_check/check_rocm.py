"""The attention backends and the AITER that each AMD GPU has."""

from collections.abc import Iterator
from typing import Any

from scripts.vllm_check.engine import engine
from scripts.vllm_check.probes import disagreement
from scripts.vllm_check.release import Release
from spectune.search_spaces import rocm

_GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1250", "gfx1030", "gfx1100", "gfx1151", "gfx1200", "gfx1201")
_BACKENDS = (
    *("ROCM_ATTN", "TRITON_ATTN", "ROCM_AITER_FA", "ROCM_AITER_UNIFIED_ATTN"),
    *("TRITON_MLA", "ROCM_AITER_MLA"),
)
_NON_CAUSAL_MLA = "_aiter_mla_non_causal_asm_kernels"


def check(release: Release) -> Iterator[str]:
    for gpu in _GPUS:
        vllm = engine(release, "rocm", gpu)
        runtime = release.runtime(architecture=gpu)
        # With every switch on, what vLLM still does not offer is what the GPU lacks.
        aiter: Any = vllm.source.module("vllm._aiter_ops").methods_of("rocm_aiter_ops")
        aiter._AITER_ENABLED = aiter._MHA_ENABLED = aiter._MLA_ENABLED = aiter._LINEAR_ENABLED = True
        vllm.stand_ins["rocm_aiter_ops"] = aiter
        priorities = vllm.source.get("vllm.platforms.rocm._get_backend_priorities")
        offered = {backend.name for is_mla in (False, True) for backend in priorities(is_mla, False)}
        for backend in _BACKENDS:
            yield from disagreement(f"{backend} on {gpu}", rocm.works(backend, runtime), backend in offered)

        for switch, on_radeon in (
            ("", "is_rdna_aiter_enabled"),
            ("_LINEAR", "is_rdna_linear_enabled"),
            ("_MHA", ""),
        ):
            works = bool(aiter.is_enabled() or getattr(aiter, on_radeon, bool)())
            name = f"VLLM_ROCM_USE_AITER{switch}"
            yield from disagreement(f"{name} on {gpu}", rocm.works(name, runtime), works)

        ours = rocm.works("ROCM_AITER_MLA", runtime, causal=False)
        theirs = getattr(
            vllm.source.module("vllm.v1.attention.backends.mla.rocm_aiter_mla"), _NON_CAUSAL_MLA, bool
        )()
        yield from disagreement(f"ROCM_AITER_MLA for a block drafter on {gpu}", ours, theirs)
