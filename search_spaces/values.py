"""Reading the values of settings."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value inside a setting, with the key nearest to it."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from leaves(key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(name, inner)
    else:
        yield name, value


def with_leaves(name: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    """The setting with each of its `leaves` changed."""
    if isinstance(value, Mapping):
        return {key: with_leaves(key, inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_leaves(name, inner, change) for inner in value]
    return change(name, value)


def parse_number(value: object) -> float | None:
    """A positive number as vLLM's options spell it: 0.8, 8192, 8k (8000) or 8K (8192)."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?|\.\d+)([kKmMgGtT]?)", str(value))
    if match is None:
        return None
    digits, suffix = match.groups()
    power = "kmgt".index(suffix.lower()) + 1 if suffix else 0
    return float(digits) * (1024.0 if suffix.isupper() else 1000.0) ** power


def parse_ranges(text: str) -> list[int] | None:
    """The distinct numbers of a list such as 0-3,6, in its order. None if it is not such a list."""
    numbers: dict[int, None] = {}
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        if not span:
            return None
        numbers |= dict.fromkeys(span)
    return list(numbers)
