"""What `spectune profile` shows."""

import json
import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from os.path import commonprefix
from typing import Any

from spectune.profiles.loading import read_profile
from spectune.profiles.messages import text_of
from spectune.profiles.profile import Conversation, Request
from spectune.profiles.spec import builtin_paths, read_spec

#: About one block of vLLM's prefix cache (16 tokens). Less than a block is never reused.
_SHORTEST_SHARED_PREFIX = 64
_SHOWN_CHARACTERS = 100
_SHOWN_MESSAGES = 4


def builtin_profiles() -> dict[str, str]:
    return {name: read_spec(path).description for name, path in builtin_paths().items()}


def summarise(source: str) -> dict[str, Any]:
    """Counts are of the whole source. Everything under `used` is of the sample that a study would send."""
    reading = read_profile(source, {})
    profile = reading.profile
    requests = [request for conversation in profile.conversations for request in conversation]
    lengths = [sum(len(text_of(message)) for message in request.messages) for request in requests]
    return {
        "name": profile.name,
        "is_sample": profile.is_sample,
        **{name: reading.counts[name] for name in ("records", "requests", "duplicates", "conversations")},
        "used": {
            "conversations": len(profile.conversations),
            "requests": len(requests),
            "prompt_characters": _spread(lengths),
            "max_tokens": _spread([request.params["max_tokens"] for request in requests]),
            "shared_prefix_fraction": round(_shared_characters(profile.conversations) / sum(lengths), 4),
            "with_system_prompt": sum(request.messages[0]["role"] == "system" for request in requests),
            "with_tools": sum("tools" in request.params for request in requests),
        },
        "loads": [asdict(load) | {"label": load.label} for load in profile.loads],
        "limits": [limit.label for limit in profile.limits],
        "sample": [
            {"messages": list(request.messages), **request.params} for request in reading.first_requests
        ],
        "notes": list(profile.notes),
    }


def describe(summary: Mapping[str, Any]) -> str:
    used = summary["used"]
    read = f"{_counted(summary['requests'], 'request')} from {_counted(summary['records'], 'record')}"
    sent = f"{_counted(used['requests'], 'request')} in {_counted(used['conversations'], 'conversation')}"
    rows = {
        "Profile": summary["name"] + (" (a sample, not your traffic)" if summary["is_sample"] else ""),
        "Read": read,
        "Duplicates": f"{summary['duplicates']:,}",
        "Conversations": f"{summary['conversations']:,}",
        "Used": sent,
        "Prompt characters": _listed(used["prompt_characters"]),
        "Output limit": _listed(used["max_tokens"]),
        "Shared prefixes": f"{used['shared_prefix_fraction']:.0%} of prompt text",
        "With system prompt": _counted(used["with_system_prompt"], "request"),
        "With tools": _counted(used["with_tools"], "request"),
        "Loads": ", ".join(f"{load['label']} (weight {load['weight']:g})" for load in summary["loads"]),
        "Latency limits": ", ".join(summary["limits"]),
    }
    lines = [f"{label:<20}{value}" for label, value in rows.items() if value]
    for number, request in enumerate(summary["sample"], 1):
        params = {name: value for name, value in request.items() if name != "messages"}
        lines += ["", f"Request {number}  {_shorten(json.dumps(params, ensure_ascii=False))}"]
        shown = [f"  {message['role']}: {_shorten(text_of(message))}" for message in request["messages"]]
        if len(shown) > _SHOWN_MESSAGES:
            shown[1:-2] = [f"  ({len(shown) - 3} more messages)"]
        lines += shown
    if summary["notes"]:
        lines += ["", "Notes", *(f"  {note}" for note in summary["notes"])]
    return "\n".join(map(_printable, lines))


def _spread(values: Sequence[int]) -> dict[str, int]:
    ordered = sorted(values)
    median, p95 = (ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.95))
    return {"min": ordered[0], "median": median, "p95": p95, "max": ordered[-1]}


def _shared_characters(conversations: Sequence[Conversation]) -> int:
    """Prompt text that repeats the start of the turn before it, or of another conversation's opening."""
    openings = sorted(_texts(conversation[0]) for conversation in conversations)
    shared = sum(_common_length(*pair) for pair in pairwise(openings))
    for conversation in conversations:
        shared += sum(_common_length(*pair) for pair in pairwise(map(_texts, conversation)))
    return shared


def _texts(request: Request) -> list[str]:
    return [text_of(message) for message in request.messages]


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    length = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            length += len(commonprefix([one, other]))  # noqa: RUF071 - these are not paths
            break
        length += len(one)
    return length if length >= _SHORTEST_SHARED_PREFIX else 0


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(spread: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {value:,}" for name, value in spread.items())


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


def _printable(line: str) -> str:
    """Show control characters as escapes, so that a prompt cannot drive the terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char)[0] == "C" else char for char in line)
