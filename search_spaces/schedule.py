"""Whether K can follow the batch size within one server."""

from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.search_spaces.methods import METHODS
from spectune.search_spaces.runner import Speculation, runner_fault, uses_v2
from spectune.search_spaces.runtime import Runtime

#: vLLM drops a schedule beside the first two, and sizes a parallel draft's input for the launch's K alone.
_FIXED_LENGTH = ("prefill_context_kv_only", "prefill_skip_draft_verification", "parallel_drafting")


def supports_schedule(drafter: Drafter, runtime: Runtime) -> bool:
    """Whether vLLM would honour `num_speculative_tokens_per_batch_size` for this drafter."""
    method = METHODS.get(drafter.method)
    if method is None or runtime.is_parallel("data"):  # vLLM may drop the schedule with only a warning.
        return False
    if any(drafter.options.get(key) for key in _FIXED_LENGTH):
        return False
    scheduled = Speculation(
        drafter.method,
        runtime.overlaid(drafter.server_args, drafter.env),
        {**drafter.options, SCHEDULE_KEY: [[1, 1, 1]]},
    )
    return not runner_fault(scheduled) and (method.schedules_on_v1 or uses_v2(scheduled))
