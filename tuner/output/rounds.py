"""The launches of confirmation, by the round that they were compared in."""

from spectune.output.result import Result, TrialResult


def rounds(result: Result) -> list[list[TrialResult]]:
    """In the order that they began. A result that names no rounds has one."""
    grouped: dict[str | None, list[TrialResult]] = {}
    for launch in sorted(result.confirmation, key=lambda launch: launch.number):
        grouped.setdefault(launch.round, []).append(launch)
    return list(grouped.values())


def doubts(launch: TrialResult) -> list[str]:
    """What spoiled its timing, where measuring again did not help."""
    return list(dict.fromkeys(load.disturbance for load in launch.loads if load.disturbance))
