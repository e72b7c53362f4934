"""Durations, latency limits and load levels, as people type them."""

import re
from collections.abc import Sequence
from typing import Literal

from spectune.profiles.profile import LatencyLimit, Load, ProfileError

MAX_SECONDS = 365 * 86_400
MAX_CONCURRENCY = 10_000
MIN_REQUEST_RATE, MAX_REQUEST_RATE = 0.001, 10_000

_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_DURATION_PART = re.compile(rf"({_NUMBER}) ?([a-z]+) ?")
_LIMIT = re.compile(rf"([a-z0-9]+)[_ -]p({_NUMBER}) ?<=? ?(.+)")
_UNIT_MS = {
    name: milliseconds
    for names, milliseconds in (
        ("ms msec millisecond milliseconds", 1),
        ("s sec secs second seconds", 1000),
        ("m min mins minute minutes", 60_000),
        ("h hr hrs hour hours", 3_600_000),
        ("d day days", 86_400_000),
    )
    for name in names.split()
}
#: `e2el` is the name that `vllm bench serve` uses.
_METRICS: dict[str, Literal["ttft", "tpot", "e2e"]] = {
    "ttft": "ttft",
    "tpot": "tpot",
    "e2e": "e2e",
    "e2el": "e2e",
}


def parse_duration(text: str) -> float:
    """Seconds in `2h`, `1h30m`, `90s` or `500ms`."""
    return _milliseconds(text) / 1000


def parse_limit(text: str) -> LatencyLimit:
    """A limit such as `ttft_p95<500ms`."""
    match = _LIMIT.fullmatch(_tidy(text))
    if not match or match[1] not in _METRICS:
        raise ProfileError(
            f"{text!r} is not a latency limit. Write ttft, tpot or e2e, a percentile and a time, "
            "as in 'ttft_p95<500ms'. In a shell, keep the quotes."
        )
    percentile = float(match[2])
    if not 0 < percentile <= 100:
        raise ProfileError(f"The percentile in {text!r} must be above 0 and at most 100, as in p95 or p99.9.")
    return LatencyLimit(_METRICS[match[1]], percentile, _milliseconds(match[3]))


def parse_loads(concurrency: str | None, request_rate: str | None) -> tuple[Load, ...]:
    """The load levels in a comma-separated `--concurrency` or `--request-rate`, in the order given."""
    if concurrency is not None and request_rate is not None:
        raise ProfileError("Give --concurrency or --request-rate, not both.")
    if concurrency is not None:
        counts = _numbers("--concurrency", concurrency, "[0-9]{1,15}", "whole numbers, as in 1,8")
        return check_loads([Load(concurrency=int(count)) for count in counts])
    if request_rate is not None:
        rates = _numbers("--request-rate", request_rate, _NUMBER, "requests a second, as in 0.5,4")
        return check_loads([Load(request_rate=float(rate)) for rate in rates])
    return ()


def check_loads(loads: Sequence[Load]) -> tuple[Load, ...]:
    """Refuse levels that are out of range, repeated, or of both kinds."""
    labels = set()
    for load in loads:
        if (load.concurrency is None) == (load.request_rate is None):
            raise ProfileError("Give each load either a concurrency or a request_rate.")
        if (load.concurrency is None) != (loads[0].concurrency is None):
            raise ProfileError("Give every load a concurrency, or every load a request_rate, not a mix.")
        if load.concurrency is not None and not 1 <= load.concurrency <= MAX_CONCURRENCY:
            raise ProfileError(f"Concurrency must be from 1 to {MAX_CONCURRENCY}, not {load.concurrency}.")
        if load.request_rate is not None and not MIN_REQUEST_RATE <= load.request_rate <= MAX_REQUEST_RATE:
            raise ProfileError(
                f"A request rate must be from {MIN_REQUEST_RATE} to {MAX_REQUEST_RATE} a second, "
                f"not {load.request_rate:g}."
            )
        if load.label in labels:
            raise ProfileError(f"The load of {load.label} is given twice. List each level once.")
        labels.add(load.label)
    return tuple(loads)


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def _milliseconds(text: str) -> float:
    tidy = _tidy(text)
    parts = _DURATION_PART.findall(tidy)
    units = [_UNIT_MS.get(unit, 0) for _, unit in parts]
    # Falling units rule out slips such as `1m30m`.
    if not parts or _DURATION_PART.sub("", tidy) or 0 in units or units != sorted(set(units), reverse=True):
        raise ProfileError(
            f"{text!r} is not a duration. Write a number and its unit, as in 500ms, 90s, 1h30m or 1.5h."
        )
    total = sum(float(number) * unit for (number, _), unit in zip(parts, units, strict=True))
    if not 0 < total <= MAX_SECONDS * 1000:
        raise ProfileError(f"The duration {text!r} must be above zero and at most 365 days.")
    return total


def _numbers(option: str, text: str, pattern: str, expected: str) -> list[str]:
    numbers = [part.strip() for part in text.split(",")]
    # A leading zero is the tail of a number such as 1,024, which would pass for the levels 1 and 24.
    if not all(re.fullmatch(f"(?!0[0-9]){pattern}", number) for number in numbers):
        raise ProfileError(f"{option} takes {expected}, not {text!r}.")
    return numbers
