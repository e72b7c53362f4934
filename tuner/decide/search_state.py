"""What has been launched, and what its failures leave worth launching."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from spectune.core.candidate import Candidate
from spectune.core.causes import Blame
from spectune.decide.observation import Observation
from spectune.search_spaces.drafter import Drafter

MOST_ACCIDENTS = 3
#: A working trained drafter gets its first token right far more often than this.
COLLAPSED_ACCEPTANCE = 0.3


@dataclass(frozen=True)
class Prospect:
    """One drafter of the space, in the form (itself or a fallback) that is being searched."""

    origin: Drafter
    drafter: Drafter
    measured: tuple[Observation, ...]
    in_flight: tuple[Candidate, ...]
    #: Not launched yet, and not ruled out by a failure.
    open: tuple[Candidate, ...]


@dataclass(frozen=True)
class SearchState:
    drafters: Sequence[Drafter]
    observations: Sequence[Observation] = ()
    in_flight: Sequence[Candidate] = ()
    #: Launched next after the baseline, whatever the sampler.
    required: Sequence[Candidate] = ()

    @cached_property
    def _by_drafter(self) -> dict[str | None, list[Observation]]:
        by_drafter = defaultdict(list)
        for observation in self.observations:
            by_drafter[observation.candidate.drafter_key].append(observation)
        return by_drafter

    def launches_of(self, drafter: Drafter | None) -> list[Observation]:
        return self._by_drafter.get(drafter.key if drafter else None, [])

    def is_new(self, candidate: Candidate) -> bool:
        """True until it is launched, and again if that launch was lost by accident."""
        own = [o for o in self.launches_of(candidate.drafter) if o.candidate == candidate]
        was_lost = len(own) < MOST_ACCIDENTS and all(o.blame is Blame.ACCIDENT for o in own)
        return was_lost and candidate not in self.in_flight

    @cached_property
    def prospects(self) -> list[Prospect]:
        """One for each drafter that still has a form which may work."""
        return list(filter(None, map(self._prospect, self.drafters)))

    def _prospect(self, origin: Drafter) -> Prospect | None:
        forms = [origin, *map(origin.with_options, origin.fallbacks)]
        usable = [form for form in forms if self._safe_lengths(form)]
        if not usable:
            return None
        healthy = (form for form in usable if self._first_acceptance(form) >= COLLAPSED_ACCEPTANCE)
        drafter = next(healthy, None) or max(usable, key=self._first_acceptance)
        candidates = (Candidate(drafter, length) for length in self._safe_lengths(drafter))
        return Prospect(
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
        failed = [o.candidate.length for o in failures if o.blame is None or o.blame.is_candidates]
        worked = [o.candidate.length for o in launches if o.measured]
        if any(o.blame in (Blame.DRAFTER, Blame.OUTPUT) for o in failures):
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
