"""A vLLM plugin that mends sampling under speculation in the CPU fallback of model runner V1.

vLLM 0.32 spreads each request's temperature over its draft tokens with a kernel that takes only integers.
The kernel fills a converted copy, so the logits are divided by uninitialised memory.
"""

import torch


def _expand(
    output: torch.Tensor, values: torch.Tensor, ends: torch.Tensor, old: int, new: int, _block: int
) -> None:
    counts = ends.diff(prepend=ends.new_zeros(1))
    output.copy_(torch.where(values == old, new, values).repeat_interleave(counts))


def register() -> None:
    from vllm.utils import cpu_triton_utils

    cpu_triton_utils._expand_kernel_impl = _expand
