"""Whether K can follow the batch size within one server."""

from spectune.search_spaces.candidate import Drafter
from spectune.search_spaces.methods import METHODS
from spectune.search_spaces.runtime import Runtime


def supports_schedule(drafter: Drafter, runtime: Runtime) -> bool:
    """Whether vLLM would honour `num_speculative_tokens_per_batch_size` for this drafter."""
    method = METHODS.get(drafter.method)
    if method is None or runtime.is_parallel("data"):  # vLLM may drop the schedule with only a warning.
        return False
    if any(
        drafter.options.get(key) for key in ("prefill_context_kv_only", "prefill_skip_draft_verification")
    ):
        return False
    # Suffix decoding stays on V1 for as long as there is one.
    on_v2 = runtime.release >= (0, 34) if drafter.method == "suffix" else runtime.uses_runner_v2
    return method.schedules_on_v1 or on_v2
