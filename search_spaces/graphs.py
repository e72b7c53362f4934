"""The GPU graphs that vLLM captures for a launch, from 0.32 on and with model runner V2."""

import math
import re

from spectune.search_spaces.configs import at, section
from spectune.search_spaces.runtime import Runtime, since
from spectune.search_spaces.token_budget import batch_limits

CONFIG_FLAG = "compilation-config"
#: Before this, one list of token counts sizes the graphs of both prefill and decode.
SEPARATE_SIZES = since(34)
_MODES_BY_LEVEL = {"0": "NONE", "1": "PIECEWISE"}
_SIZE_SETTING = re.compile(r"cudagraph[-_]capture[-_]")
_DATA_CENTER_BLACKWELL = re.compile(r"\bG?B[123]00\b")


def graph_mode(runtime: Runtime) -> str:
    flags = runtime.server_args
    if runtime.platform == "cpu" or flags.get("enforce-eager"):
        return "NONE"
    usual = _MODES_BY_LEVEL.get(str(flags.get("optimization-level")), "FULL_AND_PIECEWISE")
    return str(at(flags, CONFIG_FLAG, "cudagraph_mode") or usual).upper()


def has_own_sizes(runtime: Runtime) -> bool:
    """Whether the deployment chooses which graphs are captured."""
    settings = {**runtime.server_args, **section(runtime.server_args, CONFIG_FLAG)}
    return any(_SIZE_SETTING.search(name) for name, value in settings.items() if value is not None)


def has_wide_grids(runtime: Runtime) -> bool:
    """Whether the sizes are the same at every K, and reach to 8,192 tokens."""
    return _is_blackwell(runtime) and runtime.has(SEPARATE_SIZES)


def token_ceiling(runtime: Runtime) -> int:
    """No graph holds more tokens than this."""
    usual = 8192 if has_wide_grids(runtime) else 1024 if _is_blackwell(runtime) else 512
    return min(usual, batch_limits(runtime)[0])


def token_sizes(runtime: Runtime, length: int) -> list[int]:
    """The token counts that a launch at this K has graphs for, unless it has wide grids."""
    (budget, sequences), width = batch_limits(runtime), length + 1
    ceiling = min(2 * sequences * width, token_ceiling(runtime))
    dense = range(1, 33) if runtime.server_args.get("performance-mode") == "interactivity" else ()
    decodes = [count * width for count in (*(_grid(sequences) if length else ()), sequences)]
    return sorted({size for size in (*_grid(ceiling), *dense, *decodes, budget) if size <= ceiling})


def padded_batch(runtime: Runtime, length: int, requests: int) -> int | None:
    """The batch size of the full graph that runs a decode step at this K. None if the step outgrows them."""
    sequences, width = batch_limits(runtime)[1], length + 1
    if has_wide_grids(runtime):
        counts = _request_grid(min(sequences, token_ceiling(runtime) // width))
    else:
        sizes = token_sizes(runtime, length)
        counts = [count for size in sizes if (count := math.ceil(size / width)) * width <= sizes[-1]]
    return next((min(count, sequences) for count in counts if count >= requests), None)


def _is_blackwell(runtime: Runtime) -> bool:
    return runtime.platform == "cuda" and bool(_DATA_CENTER_BLACKWELL.search(runtime.device))


def _grid(limit: int) -> list[int]:
    return [size for size in (1, 2, 4, *range(8, 256, 8), *range(256, limit + 1, 16)) if size <= limit]


def _request_grid(limit: int) -> list[int]:
    counts = [1]
    while (last := counts[-1]) < limit:
        stride = 2 ** max(math.floor(math.log2(0.65 * last ** (2 / 3))), 0)
        counts.append(min((last // stride + 1) * stride, limit))
    return counts
