"""What a study did not launch, in a line for each reason."""

from collections.abc import Sequence
from itertools import groupby

from spectune.output.result import Result


def by_reason(result: Result) -> dict[str, str]:
    names: dict[str, list[str]] = {}
    for each in result.untried:
        lengths = f" K={_runs(each.lengths)}" if each.lengths else ""
        names.setdefault(each.reason, []).append(each.drafter + lengths)
    return {reason: "; ".join(own) for reason, own in names.items()}


def _runs(lengths: Sequence[int]) -> str:
    """Such as 1, 2, 4-8."""
    parts = []
    for _, members in groupby(enumerate(sorted(lengths)), key=lambda pair: pair[1] - pair[0]):
        run = [str(length) for _, length in members]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return ", ".join(parts)
