"""Rounds of confirmation: launches that follow each other on the same GPUs and the same prompts."""

from collections.abc import Iterable

from spectune.core.launch import SEARCH_STAGE, Launch
from spectune.trial.prompts import Pool

MOST_IN_A_ROUND = 4
_LONGEST_WAIT_S = 600


def index_of(stage: str) -> int:
    return int(stage.rpartition("-")[2])


def new_round(stages: Iterable[str]) -> str:
    last = max((index_of(stage) for stage in stages if stage != SEARCH_STAGE), default=-1)
    return f"round-{last + 1}"


def prompts_of(stage: str, pool: Pool) -> Pool:
    """The pool from where this round begins: at 0, a half, a quarter, three quarters and so on."""
    bits = f"{index_of(stage):b}"
    start = len(pool) * int(bits[::-1], 2) >> len(bits)
    numbered = list(pool.items())
    return dict(numbered[start:] + numbered[:start])


def is_soon_after(launch: Launch, moment: float) -> bool:
    """There is room for the rest of a round in between, and for a short interruption."""
    measurement = launch.measurement
    waited_s = moment - measurement.began_at - measurement.duration_s
    return waited_s <= _LONGEST_WAIT_S + (MOST_IN_A_ROUND - 1) * measurement.duration_s


def is_pair(one: Launch, other: Launch) -> bool:
    first, second = sorted((one, other), key=lambda launch: launch.measurement.began_at)
    together = one.stage == other.stage and one.place == other.place
    return together and is_soon_after(first, second.measurement.began_at)


def sittings(launches: Iterable[Launch]) -> dict[Launch, int]:
    """A number for each launch, which changes where the study was left for long."""
    numbers: dict[Launch, int] = {}
    number = 0
    for launch in sorted(launches, key=lambda launch: launch.measurement.began_at):
        number += not any(is_soon_after(each, launch.measurement.began_at) for each in reversed(numbers))
        numbers[launch] = number
    return numbers
