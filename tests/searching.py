"""The search alone, for tests and benchmarks whose launches are rows of a table."""

from dataclasses import dataclass, field

from spectune.decide.samplers import propose
from spectune.decide.search_state import SearchState


@dataclass
class Search:
    drafters: list
    sampler: str = "guided"
    history: list = field(default_factory=list)
    required: list = field(default_factory=list)
    seed: int = 0
    in_flight: list = field(default_factory=list)

    def ask(self):
        state = SearchState(self.drafters, self.history, self.in_flight, self.required)
        if candidate := propose(state, self.sampler, self.seed):
            self.in_flight.append(candidate)
        return candidate

    def tell(self, observation):
        self.in_flight.remove(observation.candidate)
        self.history = [*self.history, observation]
