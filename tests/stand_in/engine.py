"""The stand-in's scheduler: when each request gets its tokens, and the counters that follow."""

import asyncio
import random
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

from tests.stand_in import language
from tests.stand_in.launch import Launch
from tests.stand_in.scenario import Behaviour

BLOCK_TOKENS = 16
_REPLAY_ACCEPTANCE = 0.97


@dataclass(eq=False)
class Job:
    prompt: list[int]
    total: int
    #: None bypasses the prefix cache.
    cache_salt: str | None
    fault: str | None
    #: The engine's id of the request.
    name: str = ""
    arrival: float = field(default_factory=time.monotonic)
    done: int = 0
    #: Added to the drafter's acceptance.
    acceptance_offset: float = 0.0
    #: Takes the place of both.
    own_acceptance: float | None = None
    draft_tokens: int = 0
    steps_by_accepted: Counter[int] = field(default_factory=Counter)
    rng: random.Random = field(default_factory=random.Random)
    progress: asyncio.Queue[int] = field(default_factory=asyncio.Queue)


class Engine:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        #: Added to the next step.
        self.hold_s = 0.0
        self.reset_counters()
        self._cached_blocks: set[int] = set()
        self._answered: set[int] = set()
        self._stepping: asyncio.Task | None = None
        #: When the last step ends.
        self._clock = 0.0

    def reset_counters(self) -> None:
        self.counters: Counter[str] = Counter()
        self.accepted_per_position = [0] * self.launch.length
        self.verified_per_position = [0] * self.launch.length

    @property
    def in_flight(self) -> int:
        return len(self.waiting) + len(self.running)

    async def generate(self, job: Job) -> AsyncIterator[int]:
        """Yields how many of the job's tokens exist so far. Closing it aborts the job."""
        scenario = self.launch.scenario
        try:
            if scenario.mode == "steps":
                self.waiting.append(job)
                if self._stepping is None or self._stepping.done():
                    self._stepping = asyncio.create_task(self._step_until_idle())
                done = 0
                while done < job.total:
                    yield (done := await job.progress.get())
                return
            self._admit(job)
            step_s = scenario.step_ms / 1000 * self.launch.slowdown
            while job.done < job.total:
                count = 1
                if scenario.mode == "paced":
                    await asyncio.sleep(job.arrival + (job.done + 1) * step_s - time.monotonic())
                    # A front end that has fallen behind sends all that is due in one chunk, as vLLM's does.
                    count = max(int((time.monotonic() - job.arrival) / step_s) - job.done, 1)
                elif job.done % 32 == 0:
                    await asyncio.sleep(0)
                self._emit(job, count)
                yield job.done
        finally:
            for jobs in (self.waiting, self.running):
                if job in jobs:
                    jobs.remove(job)

    async def _step_until_idle(self) -> None:
        """Steps end at times computed ahead, so a late wake-up is made good by the steps after it."""
        capacity = self.launch.capacity
        while self.in_flight:
            if not self.running:
                self._clock = max(self._clock, self.waiting[0].arrival)
            prefills = {}
            while self.waiting and self.waiting[0].arrival <= self._clock and len(self.running) < capacity:
                job = self.waiting.popleft()
                prefills[job] = self._admit(job)
            await self._step(prefills)
            for job in self.running:
                job.progress.put_nowait(job.done)
            self.running = [job for job in self.running if job.done < job.total]

    async def _step(self, prefills: Mapping[Job, int]) -> None:
        """`prefills` has the prompt tokens to compute for each job that is new in this step."""
        behaviour, length = self.launch.behaviour, self.launch.length_at(len(self.running))
        matches = {job: self._has_match(job, behaviour) for job in self.running}
        drafts = {job: length if self._has_draft(job, matches[job]) else 0 for job in self.running}
        decode_s = self.launch.scenario.step_s(behaviour, sum(drafts.values()) / len(drafts), len(drafts))
        await self._spend(decode_s, prefills)
        for job in self.running:
            self._emit(job, 1 + self._verify(job, drafts[job], matches[job], behaviour))

    async def _spend(self, decode_s: float, prefills: Mapping[Job, int]) -> None:
        prefill_s = sum(prefills.values()) * self.launch.scenario.prefill_ms_per_1000_tokens / 1e6
        self._clock += (decode_s + prefill_s) * self.launch.slowdown + self.hold_s
        self.hold_s = 0.0
        await asyncio.sleep(self._clock - time.monotonic())

    def _admit(self, job: Job) -> int:
        """Returns how many prompt tokens the prefix cache lacks."""
        state = language.state_after(job.prompt)
        job.rng.seed(state)
        job.acceptance_offset = self.launch.scenario.acceptance_spread * (2 * language.uniform(state, 6) - 1)
        if job.fault == "never_accepted":
            job.own_acceptance = 0.0
        if self.launch.speculative.get("method") == "suffix" and state in self._answered:
            job.own_acceptance = _REPLAY_ACCEPTANCE
        self.running.append(job)
        self.counters["prompt_tokens"] += len(job.prompt)
        if job.cache_salt is None or not self.launch.caches_prefixes:
            return len(job.prompt)
        hits, block = 0, hash(job.cache_salt)
        # The last token is always computed, because its logits are needed.
        for stop in range(BLOCK_TOKENS, len(job.prompt), BLOCK_TOKENS):
            block = hash((block, *job.prompt[stop - BLOCK_TOKENS : stop]))
            hits += BLOCK_TOKENS * (block in self._cached_blocks)
            self._cached_blocks.add(block)
        self.counters.update(prefix_cache_queries=len(job.prompt), prefix_cache_hits=hits)
        return len(job.prompt) - hits

    def _has_match(self, job: Job, behaviour: Behaviour) -> bool:
        return job.done > 0 and job.rng.random() < behaviour.drafted_share

    def _has_draft(self, job: Job, matched: bool) -> bool:
        """Without a match V1 drafts nothing, and V2 verifies padding."""
        return job.done > 0 and job.fault != "no_drafts" and (matched or self.launch.on_runner_v2)

    def _verify(self, job: Job, drafted: int, matched: bool, behaviour: Behaviour) -> int:
        """Counts acceptance before the reply is cut at its end, as vLLM does."""
        accepted, chance = 0, job.own_acceptance
        if chance is None:
            chance = behaviour.acceptance + job.acceptance_offset
        if behaviour.crowded_acceptance is not None and len(self.running) >= behaviour.fault_from_streams:
            chance += behaviour.crowded_acceptance - behaviour.acceptance
        while matched and accepted < drafted and job.rng.random() < chance:
            self.accepted_per_position[accepted] += 1
            accepted += 1
        job.draft_tokens += drafted
        job.steps_by_accepted[accepted] += drafted > 0
        for position in range(drafted):
            self.verified_per_position[position] += 1
        self.counters["spec_decode_num_drafts"] += drafted > 0
        self.counters["spec_decode_num_draft_tokens"] += drafted
        self.counters["spec_decode_num_verified_tokens"] += drafted
        self.counters["spec_decode_num_accepted_tokens"] += accepted
        return accepted

    def _emit(self, job: Job, count: int) -> None:
        count = min(count, job.total - job.done)
        self.counters["first_tokens"] += not job.done
        job.done += count
        if job.done == job.total and self.launch.speculative.get("method") == "suffix":
            self._answered.add(language.state_after(job.prompt))
        self.counters["generation_tokens"] += count
