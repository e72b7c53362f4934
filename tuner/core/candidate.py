"""What a launch tries."""

from dataclasses import dataclass
from typing import Any

from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter


@dataclass(frozen=True, eq=False)
class Candidate:
    """A drafter at one length. With no drafter it is the baseline."""

    drafter: Drafter | None = None
    length: int = 0

    @property
    def key(self) -> str:
        return f"{self.drafter.key}:{self.length}" if self.drafter else "baseline"

    @property
    def drafter_key(self) -> str | None:
        """Compare this, not drafters: a stored one keeps the lengths of the space that it came from."""
        return self.drafter.key if self.drafter else None

    @property
    def label(self) -> str:
        return f"{self.drafter.label} K={self.length}" if self.drafter else "baseline"

    @property
    def is_schedule(self) -> bool:
        return self.drafter is not None and SCHEDULE_KEY in self.drafter.options

    @property
    def speculative_config(self) -> dict[str, Any] | None:
        if self.drafter is None:
            return None
        checkpoint = {"model": self.drafter.draft, "revision": self.drafter.revision}
        return {
            "method": self.drafter.method,
            **{name: value for name, value in checkpoint.items() if value},
            "num_speculative_tokens": self.length,
            **self.drafter.options,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidate) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


BASELINE = Candidate()
