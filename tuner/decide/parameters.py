"""Candidates as Optuna parameters: `method`, `draft_<method>` and `num_speculative_tokens`."""

import hashlib
from collections.abc import Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from spectune.core.candidate import Candidate
from spectune.search_spaces.drafter import Drafter

LENGTH = "num_speculative_tokens"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Parameters:
    """Optuna's choices cannot change, so a fallback, variant or schedule takes the name of its drafter."""

    def __init__(self, drafters: Sequence[Drafter], required: Sequence[Candidate]) -> None:
        self._named: dict[str, dict[str, Drafter]] = {}
        for drafter in drafters:
            self._add(drafter)
        for candidate in required:
            if candidate.drafter and self.name_of(candidate.drafter) is None:
                self._add(candidate.drafter)
        self._longest = max([1, *(k for d in drafters for k in d.lengths), *(c.length for c in required)])
        self._choices: dict[str, BaseDistribution] = {
            "method": CategoricalDistribution(["none", *self._named]),
            **{
                f"draft_{method}": CategoricalDistribution(list(named))
                for method, named in self._named.items()
            },
        }
        self.digest = digest(repr([self._choices, [(d.key, d.lengths) for d in drafters]]))

    def _add(self, drafter: Drafter) -> None:
        named = self._named.setdefault(drafter.method, {})
        name = drafter.label.removeprefix(drafter.method).strip() or "built-in"
        named[f"{name} ({len(named) + 1})" if name in named else name] = drafter

    def name_of(self, drafter: Drafter) -> str | None:
        """The choice of `draft_<method>` that is most like `drafter`, if one has its checkpoint."""
        likeness = {
            name: (
                known.key == drafter.key,
                sum(item in drafter.options.items() for item in known.options.items()),
            )
            for name, known in self._named.get(drafter.method, {}).items()
            if known.draft == drafter.draft
        }
        return max(likeness, key=likeness.__getitem__, default=None)

    def values(self, candidate: Candidate) -> dict[str, Any]:
        """A candidate from outside the space gets those parameters that can describe it."""
        drafter = candidate.drafter
        if drafter is None:
            return {"method": "none", LENGTH: 0}
        values = {
            "method": drafter.method if drafter.method in self._named else None,
            f"draft_{drafter.method}": self.name_of(drafter),
            LENGTH: candidate.length,
        }
        return {name: value for name, value in values.items() if value is not None}

    def distributions(self, candidate: Candidate) -> dict[str, BaseDistribution]:
        # One range for every drafter: the dashboard's plots need the same distribution in each trial.
        known = {**self._choices, LENGTH: IntDistribution(0, max(self._longest, candidate.length))}
        return {name: known[name] for name in self.values(candidate)}
