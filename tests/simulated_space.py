"""Whole studies of drafters with many lengths, whose speeds follow from the text and the cost of a step."""

from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.simulated_sweeps import BLOCK_METHODS
from spectune.core.candidate import BASELINE, Candidate
from spectune.search_spaces.drafter import Drafter
from tests.simulated_steps import StaticServer, SweepServer, plain_step_ms, prefill_ms
from tests.simulated_study import SimulatedStudy
from tests.simulated_text import Drafts, Text


@dataclass(kw_only=True)
class SimulatedSpace(SimulatedStudy):
    #: Each a `Drafting`, of a method of its own.
    space: list
    longest: int = 15
    spare_lengths: tuple[int, ...] = ()
    may_sweep: bool = True
    #: Worked out for the profile's conversations, the baseline's too.
    speedups: dict[Candidate, float] = field(init=False)

    def __post_init__(self):
        super().__post_init__()
        self.question = replace(
            self.question,
            sampler="guided",
            may_sweep=lambda drafter: self.may_sweep and drafter.method not in BLOCK_METHODS,
        )

    def _draw_traffic(self):
        rng, lengths = np.random.default_rng([self.seed, 0]), tuple(range(1, self.longest + 1))
        self._text, self._drafts, self.speedups = Text(rng, self.conversations), {}, {BASELINE: 1.0}
        prompts, drafters = self._text.prompt_tokens, []
        baseline_ms = prefill_ms(prompts, None).sum() + plain_step_ms(prompts) @ self._text.tokens
        for drafting in self.space:
            drafters.append(Drafter(drafting.method, None, lengths, spare_lengths=self.spare_lengths))
            # Token by token, K cannot change a guess. The sticky text alone makes it seem to.
            own = drafting if drafting.method in BLOCK_METHODS else replace(drafting, dilution=0)
            drafts = Drafts(rng, self._text, own, (*lengths, *self.spare_lengths))
            self._drafts[drafters[-1].key] = drafts
            for length in (*lengths, *self.spare_lengths):
                costs = drafts.expected_steps(length) @ [own.cost(length, 0), own.cost(length, 1)]
                own_ms = prefill_ms(prompts, drafts).sum() + plain_step_ms(prompts) @ costs
                self.speedups[Candidate(drafters[-1], length)] = float(baseline_ms / own_ms)
        return tuple(drafters)

    def _start(self, request):
        candidate, kind = request.candidate, SweepServer if request.lengths else StaticServer
        rng, drafts = (
            np.random.default_rng(self._rng.getrandbits(64)),
            self._drafts.get(candidate.drafter_key),
        )
        return kind(rng, self._text, drafts, request.lengths or (candidate.length,), self._slowness(request))

    @property
    def best(self):
        return max(self.speedups, key=self.speedups.get)

    def regret(self, candidate):
        return 1 - self.speedups[candidate] / self.speedups[self.best]
