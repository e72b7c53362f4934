"""What a study did not launch, in a line for each reason."""

from spectune.output.result import Result
from spectune.output.verdict import at_lengths


def by_reason(result: Result) -> dict[str, str]:
    names: dict[str, list[str]] = {}
    for each in result.untried:
        names.setdefault(each.reason, []).append(at_lengths(each.drafter, each.lengths))
    return {reason: "; ".join(own) for reason, own in names.items()}
