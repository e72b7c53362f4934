"""The tokens a step (`max-num-batched-tokens`) that a drafter needs in order to start and not be starved."""

from spectune.search_spaces.configs import context_length
from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.runtime import Runtime, since, until

FLAG = "max-num-batched-tokens"
#: vLLM warns of a step that has room for fewer.
_AMPLE = 8192


def needed_budget(speculation: Speculation, longest: int) -> int | None:
    """A larger budget for K up to `longest`, or None if the deployment's own will do."""
    runtime = speculation.runtime
    budget, sequences = batch_limits(runtime)
    reserved = sequences * reserved_slots(speculation, longest)
    # A raise is exported with the drafter and not given to the baseline, so a small loss is put up with.
    wanted = min(budget, _AMPLE)
    least = wanted // 2
    if stated := runtime.number("max-num-scheduled-tokens") or _longest_unchunked_prompt(runtime):
        least, wanted = stated, max(wanted, stated)
    needed = reserved + wanted if reserved and budget - reserved < least else budget
    if runtime.server_args.get("enable-lora"):  # vLLM then wants room to verify every sequence at once.
        needed = max(needed, sequences * (longest + 1))
    return needed if needed > budget else None


def reserved_slots(speculation: Speculation, length: int) -> int:
    """What vLLM takes out of the budget for each of `max-num-seqs`, running or not."""
    if not speculation.runtime.has(until(27)):
        return 0
    in_parallel = speculation.method in ("dflash", "dspark") or speculation.options.get("parallel_drafting")
    return (length - 1 if in_parallel else 0) + (speculation.method == "draft_model")


def batch_limits(runtime: Runtime) -> tuple[int, int]:
    """Tokens and sequences a step: the deployment's, or else vLLM's for this hardware."""
    gib = runtime.device_mib / 1024 or float("inf")  # Too much is assumed, which costs only memory.
    if runtime.platform == "cpu":
        workers = (runtime.number("tensor-parallel-size") or 1) * (
            runtime.number("pipeline-parallel-size") or 1
        )
        tokens, sequences = 2048 * workers, 128 * workers
    elif gib >= 160 and runtime.has(since(28)):
        tokens, sequences = 16384, 1024
    elif gib >= 70 and "a100" not in runtime.device.lower():
        tokens, sequences = 8192, 1024
    else:
        tokens, sequences = 2048, 256
    if runtime.server_args.get("performance-mode") == "throughput":
        tokens, sequences = 2 * tokens, 2 * sequences
    tokens = max(tokens, _longest_unchunked_prompt(runtime))
    return runtime.number(FLAG) or tokens, runtime.number("max-num-seqs") or sequences


def _longest_unchunked_prompt(runtime: Runtime) -> int:
    flags = runtime.server_args
    if not flags.get("no-enable-chunked-prefill") and flags.get("enable-chunked-prefill") is not False:
        return 0
    return runtime.max_model_len or context_length(runtime.model) or 0
