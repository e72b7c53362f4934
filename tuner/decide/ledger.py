"""What has been launched, and what its failures leave worth launching."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from spectune.core.candidate import Candidate
from spectune.core.measurement import ACCIDENTS
from spectune.decide.observation import Observation
from spectune.search_spaces.drafter import Drafter

#: Causes that hold at every K. A cause in neither set may depend on K, as running out of memory does.
CONDEMNING = frozenset(
    {
        "broken_library",
        "broken_structure",
        "failed_requests",
        "looping",
        "missing_checkpoint",
        "missing_package",
        "never_accepted",
        "no_drafts",
        "short_context",
        "start_timeout",
        "wrong_output",
    }
)
MOST_ACCIDENTS = 3
#: A working trained drafter gets its first token right far more often than this.
COLLAPSED_ACCEPTANCE = 0.3


@dataclass(frozen=True)
class Lane:
    """One drafter of the space, in the form (itself or a fallback) that is being searched."""

    origin: Drafter
    drafter: Drafter
    measured: tuple[Observation, ...]
    in_flight: tuple[Candidate, ...]
    #: Not launched yet, and not ruled out by a failure.
    open: tuple[Candidate, ...]


class Ledger:
    def __init__(self, drafters: Sequence[Drafter], required: Sequence[Candidate]) -> None:
        self.drafters = tuple(drafter for drafter in drafters if drafter.lengths)
        self.required = list(required)
        self.observations: list[Observation] = []
        self.in_flight: list[Candidate] = []
        self._by_drafter: dict[str | None, list[Observation]] = defaultdict(list)

    def record(self, observation: Observation) -> None:
        if observation.candidate in self.in_flight:
            self.in_flight.remove(observation.candidate)
        self.observations.append(observation)
        self.launches_of(observation.candidate.drafter).append(observation)

    def launches_of(self, drafter: Drafter | None) -> list[Observation]:
        return self._by_drafter[drafter.key if drafter else None]

    def is_new(self, candidate: Candidate) -> bool:
        """True until it is launched, and once more if its node was lost."""
        launches = self.launches_of(candidate.drafter)
        causes = [o.cause for o in launches if o.candidate.length == candidate.length]
        return causes in ([], ["node_lost"]) and candidate not in self.in_flight

    def lanes(self) -> list[Lane]:
        """A lane for each drafter that still has a form which may work."""
        return [lane for lane in map(self._lane, self.drafters) if lane]

    def _lane(self, origin: Drafter) -> Lane | None:
        forms = [origin, *map(origin.with_options, origin.fallbacks)]
        usable = [form for form in forms if self._safe_lengths(form)]
        if not usable:
            return None
        healthy = (form for form in usable if self._first_acceptance(form) >= COLLAPSED_ACCEPTANCE)
        drafter = next(healthy, None) or max(usable, key=self._first_acceptance)
        candidates = (Candidate(drafter, length) for length in self._safe_lengths(drafter))
        return Lane(
            origin,
            drafter,
            measured=tuple(o for o in self.launches_of(drafter) if o.measured),
            in_flight=tuple(c for c in self.in_flight if c.drafter_key == drafter.key),
            open=tuple(filter(self.is_new, candidates)),
        )

    def _first_acceptance(self, drafter: Drafter) -> float:
        """The best rate seen at the first position. An unmeasured drafter gets the benefit of the doubt."""
        return max(
            (o.acceptance[0] for o in self.launches_of(drafter) if o.measured and o.acceptance), default=1
        )

    def _safe_lengths(self, drafter: Drafter) -> list[int]:
        """The lengths that failures have not ruled out. Empty when the drafter is condemned."""
        launches = self.launches_of(drafter)
        failures = [o for o in launches if not o.measured]
        failed = [o.candidate.length for o in failures if o.cause not in ACCIDENTS]
        worked = [o.candidate.length for o in launches if o.measured]
        if any(o.cause in CONDEMNING for o in failures):
            return []
        if not worked and len(failures) - len(failed) >= MOST_ACCIDENTS:
            return []
        if not failed:
            return list(drafter.lengths)
        if len(failed) > 1:
            return [length for length in drafter.lengths if length in worked]
        if worked:
            ceiling = max(*worked, (max(worked) + failed[0]) // 2)
        else:
            ceiling = min(max(failed[0] // 3, min(drafter.lengths)), failed[0] // 2)
        return [length for length in drafter.lengths if length <= ceiling]
