"""What a server's log says that it chose at start-up, and whether it compiles later."""

import re
from collections.abc import Sequence

from spectune.engine.log_lines import parse

_TELLING = re.compile(
    r"KV cache size|[Bb]ackend|cudagraph_mode|Overriding|Initializing a V1| attention +\|"
    r"|Using V2 Model Runner|max_num_scheduled_tokens"
)
_KV_CACHE = re.compile(r"KV cache size: ([\d,]+) tokens")
_BACKEND = re.compile(
    r"Using (?:AttentionBackendEnum\.)?([A-Z][A-Z\d_]+) (?:attention )?backend(?! for)"
    r"|Overriding with ([A-Z][A-Z\d_]+) out of"
)
# From 0.35 a table for each model, the target's first, has rows of: kind | layers | backend | modules.
_BACKEND_ROW = re.compile(r" attention +\| +\d+ \| (\w+)[^|]*\| (\S+)")
_ENCODER = re.compile(r"visual|vision|audio")
_VERSION = re.compile(r"Initializing a V1 LLM engine \(v(\d+)\.(\d+)")
_GRAPH_TOKENS = re.compile(r"'max_cudagraph_capture_size': (\d+)")
_STEP_TOKENS = re.compile(
    r"'compile_ranges_endpoints': \[(?:\d+, )*(\d+)\]|max_num_scheduled_tokens is set to (\d+)"
)
_GRAPH_DOWNGRADE = re.compile(r"(?:[Ss]etting|Overriding) cudagraph_mode|graphs\. Overriding to")
# From vllm/utils/jit_monitor.py, the autotuner's print that it turns on, and AITER.
_COMPILE = re.compile(
    r"JIT compilation during inference: |Triton autotuning for function "
    r"|(?:start|finish) build |waiting for baton release at "
)


def tells_of_start_up(line: str) -> bool:
    return bool(_TELLING.search(line))


def tells_of_compile(line: str) -> bool:
    return bool(_COMPILE.search(line))


def kv_cache_tokens(lines: Sequence[str]) -> int | None:
    sizes = [int(match[1].replace(",", "")) for line in lines if (match := _KV_CACHE.search(line))]
    return min(sizes, default=None)


def attention_backends(lines: Sequence[str]) -> list[str]:
    """In the order logged: the target's, then a draft's if it differs."""
    rows = [row[1] for line in lines if (row := _BACKEND_ROW.search(line)) and not _ENCODER.search(row[2])]
    # Beside the tables only an override is logged, and it may be the draft's alone.
    if rows or _version(lines) >= (0, 35):
        return list(dict.fromkeys(rows))
    return list(dict.fromkeys(match[1] or match[2] for line in lines if (match := _BACKEND.search(line))))


def _version(lines: Sequence[str]) -> tuple[int, int]:
    return next(((int(m[1]), int(m[2])) for line in lines if (m := _VERSION.search(line))), (0, 0))


def is_on_runner_v2(lines: Sequence[str]) -> bool:
    """From 0.34 there is no other, and the log no longer says so."""
    return _version(lines) >= (0, 34) or any("Using V2 Model Runner" in line for line in lines)


def step_tokens(lines: Sequence[str]) -> int | None:
    """The most tokens that the scheduler puts in one step."""
    return min((int(m[1] or m[2]) for line in lines if (m := _STEP_TOKENS.search(line))), default=None)


def graph_tokens(lines: Sequence[str]) -> int | None:
    configs = filter(_VERSION.search, lines)
    return next((int(match[1]) or None for line in configs if (match := _GRAPH_TOKENS.search(line))), None)


def graph_downgrades(lines: Sequence[str]) -> list[str]:
    warnings = (line.text for line in map(parse, lines) if line.level == "W")
    return list(dict.fromkeys(filter(_GRAPH_DOWNGRADE.search, warnings)))
