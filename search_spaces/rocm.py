"""Which attention backends and AITER switches work on an AMD GPU."""

from spectune.search_spaces.configs import Config, find
from spectune.search_spaces.runtime import ALWAYS, Runtime, since

_ALL_OF_AITER = {"gfx942": ALWAYS, "gfx950": ALWAYS, "gfx1250": since(27)}
#: A Radeon gets only AITER's Triton kernels. By the start of the architecture's name; the first match counts.
_PART_OF_AITER = {"gfx1200": since(28), "gfx1201": since(28), "gfx11": since(34), "gfx12": since(34)}
_ON_A_RADEON = ("VLLM_ROCM_USE_AITER", "VLLM_ROCM_USE_AITER_LINEAR", "ROCM_AITER_UNIFIED_ATTN")
#: Switches of vLLM's recipes that older releases do not have.
_SWITCHES = {"VLLM_ROCM_USE_AITER_MOE_SITUV2": since(31), "VLLM_ROCM_USE_AITER_TRITON_SPARSE_MLA": since(32)}


def architecture(runtime: Runtime) -> str:
    """Without features, as in gfx942:sramecc+. Empty if the GPU did not say."""
    name = (runtime.architecture or "").lower().partition(":")[0]
    return name if name.startswith("gfx") else ""


def works(name: str, runtime: Runtime, *, causal: bool = True) -> bool:
    """Whether a backend or a switch does anything on this GPU with this vLLM.

    A block drafter's attention is not causal.
    """
    gpu = architecture(runtime)
    if not runtime.has(_SWITCHES.get(name, ALWAYS)):
        return False
    if name == "ROCM_AITER_MLA" and not causal:
        return gpu == "gfx950" and runtime.has(since(30))
    if "AITER" not in name.upper() or not gpu:
        return True
    if gpu in _ALL_OF_AITER:
        return runtime.has(_ALL_OF_AITER[gpu])
    releases = next((span for start, span in _PART_OF_AITER.items() if gpu.startswith(start)), None)
    return releases is not None and runtime.has(releases) and name.upper() in _ON_A_RADEON


def draft_backends(draft: Config, runtime: Runtime, *, causal: bool) -> list[str]:
    """The backends that can run a draft, in vLLM's order of preference."""
    if find(draft, "index_topk"):
        return []  # Sparse attention has one backend, and so no choice.
    if not find(draft, "kv_lora_rank"):
        # ROCM_AITER_UNIFIED_ATTN is left out because it cannot run a non-causal draft.
        backends = ["ROCM_ATTN", "TRITON_ATTN", "ROCM_AITER_FA"]
    elif runtime.env.get("VLLM_ROCM_USE_AITER", "").lower() in ("1", "true"):
        backends = ["ROCM_AITER_MLA", "TRITON_MLA"]
    else:
        backends = ["TRITON_MLA", "ROCM_AITER_MLA"]
    return [backend for backend in backends if works(backend, runtime, causal=causal)]
