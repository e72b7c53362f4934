"""Where one launch can measure every K of a drafter, and the settings that such a launch needs."""

from collections.abc import Iterator, Sequence
from typing import Any

from spectune.search_spaces import graphs
from spectune.search_spaces.built_in import mtp_layers
from spectune.search_spaces.configs import at, is_kind, section
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.search_spaces.methods import METHODS, drafting_style
from spectune.search_spaces.runner import Speculation, uses_v2
from spectune.search_spaces.runtime import Runtime, since
from spectune.search_spaces.schedule import supports_schedule
from spectune.search_spaces.token_budget import batch_limits

#: Before these, runner V2 drafts the launch's K whichever K the scheduler asks for.
V2_LOWERS_K = since(32)
V2_LOWERS_K_OF_DRAFT_MODEL = since(34)
#: vLLM carries a schedule's last K on to any larger batch.
_ANY_BATCH = 4096


def why_no_sweep(drafter: Drafter, runtime: Runtime, streams: Sequence[int]) -> str | None:
    """Why a K that is lowered within a launch would not run as a launch at that K does."""
    runtime = runtime.overlaid(drafter.server_args, drafter.env)
    if obstacle := next(_deployment_obstacles(runtime), None):
        return obstacle
    return next(_drafter_obstacles(drafter, runtime), None) or _graph_obstacle(drafter, runtime, streams)


def sizes_between(streams: Sequence[int]) -> list[int]:
    """The powers of two strictly between the lowest load and the highest."""
    return [size for size in _powers_of_two(max(streams)) if min(streams) < size < max(streams)]


def needs_full_batch(drafter: Drafter, runtime: Runtime) -> bool:
    """Where lengths share their graph sizes, another length's graph can shadow a batch below the load."""
    runtime = runtime.overlaid(drafter.server_args, drafter.env)
    return graphs.graph_mode(runtime) != "NONE" and not runtime.has(graphs.SEPARATE_SIZES)


def sweep_settings(
    drafter: Drafter, runtime: Runtime, lengths: Sequence[int], streams: Sequence[int]
) -> tuple[list[list[int]], dict[str, Any]]:
    """The schedule and the server settings of a launch at the longest of `lengths`.

    The scheduler overrides the schedule, which only tells vLLM the lengths to capture graphs for.
    """
    runtime, lengths = runtime.overlaid(drafter.server_args, drafter.env), sorted(set(lengths))
    if graphs.graph_mode(runtime) == "NONE":
        return [[1, _ANY_BATCH, lengths[-1]]], {}
    if runtime.has(graphs.SEPARATE_SIZES):
        sizes = _separate_sizes(runtime, lengths, streams)
    else:
        sizes = {"cudagraph_capture_sizes": _shared_sizes(runtime, lengths, streams)}
    settings: dict[str, Any] = {
        graphs.CONFIG_FLAG: {**section(runtime.server_args, graphs.CONFIG_FLAG), **sizes}
    }
    # A length has graphs only up to its largest batch, so each gets a batch size above the loads.
    top = _batch_sizes(runtime, lengths, streams)[-1]
    schedule = [[size, size, length] for size, length in enumerate(lengths, top)]
    if schedule[-1][0] > batch_limits(runtime)[1]:  # Only with spare lengths. No load reaches the limit.
        settings["max-num-seqs"] = schedule[-1][0]
    schedule[0][0], schedule[-1][1] = 1, max(schedule[-1][1], _ANY_BATCH)
    return schedule, settings


def _deployment_obstacles(runtime: Runtime) -> Iterator[str]:
    flags = runtime.server_args
    if flags.get("scheduler-cls"):
        yield "the deployment has its own --scheduler-cls"
    if flags.get("diffusion-config") or is_kind(runtime.model, "diffusion"):
        yield "vLLM runs a diffusion model with a scheduler of its own"
    if runtime.is_parallel("data"):
        yield "with data parallelism, each engine would choose its own K"
    if runtime.is_parallel("pipeline"):
        yield "with pipeline parallelism, steps overlap and cannot be timed one by one"
    has_monokernel = flags.get("monokernel") or at(flags, "kernel-config", "monokernel")
    if has_monokernel or at(flags, "additional-config", "decode_backend") not in (None, "auto"):
        yield "the specialized decode backend needs a fixed K"


def _drafter_obstacles(drafter: Drafter, runtime: Runtime) -> Iterator[str]:
    if drafter.method not in METHODS:
        yield f"it is not known whether {drafter.method} can change K within a launch"
    if drafting_style(drafter) == "block":
        yield "it drafts a whole block at once, at the K of the launch"
    if drafter.options.get(SCHEDULE_KEY):
        yield "it already has a K for each batch size"
    if drafter.options.get("enable_adaptive_verification"):
        yield "with adaptive verification, vLLM chooses how many tokens to verify"
    if drafter.method == "mtp" and (drafter.mtp_modules or mtp_layers(runtime.model)) > 1:
        yield "an MTP head of several modules always drafts the K of the launch"
    releases = V2_LOWERS_K_OF_DRAFT_MODEL if drafter.method == "draft_model" else V2_LOWERS_K
    if _is_on_v2(drafter, runtime) and not runtime.has(releases):
        yield f"in vLLM {runtime.vllm_version}, model runner V2 always drafts the K of the launch"
    if not supports_schedule(drafter, runtime):
        yield f"vLLM {runtime.vllm_version} cannot change this drafter's K within a launch"


def _graph_obstacle(drafter: Drafter, runtime: Runtime, streams: Sequence[int]) -> str | None:
    mode = graphs.graph_mode(runtime)
    if mode == "NONE":
        return None
    if mode not in ("FULL_AND_PIECEWISE", "FULL_DECODE_ONLY"):
        return f"in graph mode {mode}, the lengths would not be padded as in launches of their own"
    if not _is_on_v2(drafter, runtime):
        return "model runner V1 gives up full GPU graphs when K can change"
    if graphs.has_own_sizes(runtime):
        return "the deployment sets its own graph sizes, which vLLM would capture for every K"
    if max(streams) > graphs.token_ceiling(runtime):
        return f"{max(streams)} streams outgrow vLLM's GPU graphs at every K"
    lengths = sorted({0, *drafter.lengths})
    needed = max(*streams, *_batch_sizes(runtime, lengths, streams)) + len(lengths) - 1
    if needed > batch_limits(runtime)[1]:
        return f"vLLM would capture graphs for every K only with --max-num-seqs {needed} or more"
    return None


def _is_on_v2(drafter: Drafter, runtime: Runtime) -> bool:
    return uses_v2(Speculation(drafter.method, runtime, drafter.options))


def _batch_sizes(runtime: Runtime, lengths: Sequence[int], streams: Sequence[int]) -> list[int]:
    """For each load, the smallest graph that a launch at one of the lengths would pad it to."""

    def padded(load: int) -> int:
        return min(filter(None, (graphs.padded_batch(runtime, k, load) for k in lengths)), default=load)

    return sorted(set(map(padded, streams)))


def _separate_sizes(runtime: Runtime, lengths: Sequence[int], streams: Sequence[int]) -> dict[str, Any]:
    decode = {"decode_cudagraph_capture_request_sizes": _batch_sizes(runtime, lengths, streams)}
    if graphs.has_wide_grids(runtime):
        return decode
    return {
        **decode,
        "prefill_cudagraph_capture_token_sizes": graphs.token_sizes(runtime, lengths[-1]),
        # Listed batch sizes would otherwise get graphs at lengths that outgrow them in a static launch.
        "max_decode_cudagraph_capture_tokens": graphs.token_ceiling(runtime),
    }


def _shared_sizes(runtime: Runtime, lengths: Sequence[int], streams: Sequence[int]) -> list[int]:
    """Few token counts, since vLLM rounds each up to whole requests at every length and captures them all.

    A step is offered only the graphs of the next token count, of whichever length, so each load needs one
    that fits it exactly.
    """
    largest = graphs.token_sizes(runtime, lengths[-1])[-1]
    sizes = {largest, *_powers_of_two(largest)}  # For prefill, which is then padded at most twofold.
    steps = ((load * (k + 1), k + 1) for k in lengths for load in streams)
    for tokens, width in sorted(steps):
        if tokens <= largest and sizes.isdisjoint(range(tokens - width + 1, tokens + 1)):
            sizes.add(tokens)
    return sorted(sizes)


def _powers_of_two(limit: int) -> list[int]:
    return [2**power for power in range(limit.bit_length())]
