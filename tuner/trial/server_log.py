"""What a server's log says: the cause of a failure, and what the server chose at start-up."""

import re
from collections.abc import Sequence

from spectune.trial.measurement import Failure

_SIGNS = {
    "port_taken": r"[Aa]ddress already in use|EADDRINUSE",
    "out_of_memory": (
        r"OutOfMemoryError|[Oo]ut of memory|No available memory|HSA_STATUS_ERROR_OUT_OF_RESOURCES"
        r"|larger than the available KV cache|less than desired \w+ memory|Cannot allocate memory"
    ),
    "missing_package": r"ModuleNotFoundError|ImportError",
    "unsupported": (
        r"NotImplementedError|validation errors? for|Value error, |: error: (?:unrecognized|argument)"
        r"|Error: .*(?:not supported|[Uu]nsupported)"
    ),
}
_ERROR = re.compile(r"\b\w*(?:Error|Exception)\b: \S|Memory access fault|Segmentation fault|: error: ")
# The front end's own report that the engine died hides the cause, which comes earlier.
_ECHO = re.compile(r"See (?:root cause|stack trace)|EngineDeadError|WorkerProc initialization failed")
_HARMLESS = re.compile(r"\b(?:INFO|DEBUG|WARNING)\b|Warning: ")
_PREFIX = re.compile(r"^(?:\(\S+ pid=\d+\) )*(?:[A-Z]+ \d\d-\d\d [\d:]+ \[\S+\] )?\s*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_KV_CACHE = re.compile(r"KV cache size: ([\d,]+) tokens")
_BACKEND = re.compile(
    r"Using (?:AttentionBackendEnum\.)?([A-Z][A-Z\d_]+) (?:attention )?backend(?! for)"
    r"|Overriding with ([A-Z][A-Z\d_]+) out of"
)
_GRAPH_TOKENS = re.compile(r"Initializing a V1 LLM engine.*'max_cudagraph_capture_size': (\d+)")
_GRAPH_DOWNGRADE = re.compile(
    r"\bWARNING\b.*(?:(?:[Ss]etting|Overriding) cudagraph_mode|graphs\. Overriding to)"
)


def plain(line: str) -> str:
    return _COLOUR.sub("", line).rstrip()


def diagnose(lines: Sequence[str], fallback: Failure) -> Failure:
    """Name the cause and quote the decisive line, keeping the fallback's where the log has none."""
    suspects = [_PREFIX.sub("", line) for line in lines if not _HARMLESS.search(line)]
    # Traceback frames quote source code, which can name any error.
    suspects = [line for line in suspects if not line.startswith(("raise ", "except ", "File "))]
    for cause, sign in _SIGNS.items():
        # The last match: a validation error's heading comes before its message.
        if matches := [line for line in suspects if re.search(sign, line)]:
            return Failure(cause, matches[-1])
    errors = (line for line in suspects if _ERROR.search(line) and not _ECHO.search(line))
    return Failure(fallback.cause, next(errors, fallback.detail))


def kv_cache_tokens(lines: Sequence[str]) -> int | None:
    sizes = [int(match[1].replace(",", "")) for line in lines if (match := _KV_CACHE.search(line))]
    return min(sizes, default=None)


def attention_backends(lines: Sequence[str]) -> list[str]:
    """In the order logged: the target's, then a draft's if it differs."""
    return list(dict.fromkeys(match[1] or match[2] for line in lines if (match := _BACKEND.search(line))))


def graph_tokens(lines: Sequence[str]) -> int | None:
    return next((int(match[1]) or None for line in lines if (match := _GRAPH_TOKENS.search(line))), None)


def graph_downgrades(lines: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(_PREFIX.sub("", line) for line in lines if _GRAPH_DOWNGRADE.search(line)))
