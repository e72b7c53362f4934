"""How many speculative launches each sampler takes. Light enough for `--help` and `plan`."""

from collections.abc import Callable, Sequence

from spectune.search_spaces.drafter import Drafter

SAMPLERS = ("guided", "tpe", "random", "grid")
MOST_DRAWS = 30


def expected_launches(
    drafters: Sequence[Drafter], sampler: str, is_swept: Callable[[Drafter], bool] = lambda _: False
) -> tuple[int, int]:
    """The typical low and high count. TPE, random and grid take exactly theirs unless launches fail."""
    grid = sum(1 if is_swept(drafter) else len(drafter.lengths) for drafter in drafters)
    if sampler == "guided":
        variants = max((len(drafter.variants) for drafter in drafters), default=0)
        return len(drafters), min(grid, len(drafters) + 4) + variants
    if sampler == "grid":
        return grid, grid
    draws = min(grid, max(2 * len(drafters), min((grid + 1) // 2, MOST_DRAWS)))
    return draws, draws
