"""Whether stored launches were measured under the conditions of this run."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from spectune.engine.server_args import parse_server_args
from spectune.planning.deployment import counted_settings, counted_variables
from spectune.planning.local_files import anchored
from spectune.planning.variables import is_tuning
from spectune.search_spaces.secrets import masked
from spectune.search_spaces.values import leaves

#: What spectune 0.1.0 recorded of the environment, and what it took for a secret and so left out.
_RELEASED_PREFIXES = ("VLLM_", "AITER_", "HSA_", "NCCL_")
_RELEASED_SECRET = re.compile(
    r"(^|[_.-])(TOKEN|KEY|PASS)$|SECRET|PASSWORD|PASSWD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.I
)
_ADDED_SINCE = ("command", "files")
#: Stored with the conditions, though a change to one of these files costs only that drafter's launches.
DRAFTERS_FILES = "drafters' files"


def is_released(stored: Mapping[str, Any]) -> bool:
    return "files" not in stored


def differences(stored: Mapping[str, Any], now: Mapping[str, Any], arguments: Sequence[str]) -> list[str]:
    """In words for the user. Of a study of 0.1.0, only what that release recorded can be compared."""
    stored = {name: value for name, value in stored.items() if name != DRAFTERS_FILES}
    if is_released(stored):
        stored, now = _counted(stored), _counted(_as_released(now, arguments))
    return _differences(stored, json.loads(json.dumps(now)))


def unrecorded(now: Mapping[str, Any], arguments: Sequence[str]) -> list[str]:
    """The names of what counts in this run, and 0.1.0 would not have recorded."""
    recorded = _counted(_as_released(now, arguments))
    return [
        *(f"--{name}" for name in now["server arguments"] if name not in recorded["server arguments"]),
        *(name for name in now["environment"] if name not in recorded["environment"]),
        *(["--vllm"] if now["command"] else []),
        *now["files"],
    ]


def _as_released(now: Mapping[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    settings = parse_server_args(arguments)
    return {name: value for name, value in now.items() if name not in _ADDED_SINCE} | {
        "server arguments": {
            name: value
            for name, value in settings.items()
            if name not in ("model", "speculative-config") and not _was_left_out(name, value)
        },
        "environment": {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_RELEASED_PREFIXES) and not _was_left_out(name, value)
        },
    }


def _was_left_out(name: str, value: Any) -> bool:
    return any(
        isinstance(leaf, str) and (_RELEASED_SECRET.search(key) or re.search(r"://[^/@\s]+@", leaf))
        for key, leaf in leaves(name, value)
    )


def _counted(released: Mapping[str, Any]) -> dict[str, Any]:
    """That release also recorded what does not count, and some secrets."""
    env = {name: value for name, value in released["environment"].items() if is_tuning(name, value)}
    return {
        **released,
        "server arguments": masked("", anchored(counted_settings(released["server arguments"]))),
        "environment": counted_variables(anchored(env)),
    }


def _differences(earlier: Mapping[str, Any], now: Mapping[str, Any], within: str = "") -> list[str]:
    found = []
    for name in {**earlier, **now}:
        before, after = earlier.get(name, "unset"), now.get(name, "unset")
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            found += _differences(before, after, f"{within}{name} ")
        elif before != after or (name in earlier) != (name in now):
            found.append(f"{within}{name} (was {before}, now {after})")
    return found
