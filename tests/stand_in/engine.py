"""The stand-in's scheduler: when each request gets its tokens, and the counters that follow."""

import asyncio
import random
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from tests.stand_in import language
from tests.stand_in.launch import Launch

BLOCK_TOKENS = 16
_REPLAY_ACCEPTANCE = 0.97


@dataclass(eq=False)
class Job:
    prompt: list[int]
    total: int
    #: None bypasses the prefix cache.
    cache_salt: str | None
    fault: str | None
    arrival: float = field(default_factory=time.monotonic)
    done: int = 0
    acceptance: float = 0.0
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
        scenario, behaviour = self.launch.scenario, self.launch.behaviour
        capacity = self.launch.config.get("max-num-seqs", scenario.capacity)
        clock = 0.0
        while self.in_flight:
            if not self.running:
                clock = max(clock, self.waiting[0].arrival)
            prefilled = 0
            while self.waiting and self.waiting[0].arrival <= clock and len(self.running) < capacity:
                prefilled += self._admit(self.waiting.popleft())
            length = self.launch.length_at(len(self.running))
            matches = {job: self._has_match(job) for job in self.running}
            drafts = {job: length if self._has_draft(job, matches[job]) else 0 for job in self.running}
            step_s = scenario.step_s(behaviour, sum(drafts.values()) / len(drafts), len(drafts))
            clock += (step_s + prefilled * scenario.prefill_ms_per_1000_tokens / 1e6) * self.launch.slowdown
            clock, self.hold_s = clock + self.hold_s, 0.0
            await asyncio.sleep(clock - time.monotonic())
            for job in self.running:
                self._emit(job, 1 + self._verify(job, drafts[job], matches[job]))
                job.progress.put_nowait(job.done)
            self.running = [job for job in self.running if job.done < job.total]

    def _admit(self, job: Job) -> int:
        """Returns how many prompt tokens the prefix cache lacks."""
        state = language.state_after(job.prompt)
        job.rng.seed(state)
        offset = self.launch.scenario.acceptance_spread * (2 * language.uniform(state, 6) - 1)
        job.acceptance = 0 if job.fault == "never_accepted" else self.launch.behaviour.acceptance + offset
        if self.launch.speculative.get("method") == "suffix" and state in self._answered:
            job.acceptance = _REPLAY_ACCEPTANCE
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

    def _has_match(self, job: Job) -> bool:
        return job.done > 0 and job.rng.random() < self.launch.behaviour.drafted_share

    def _has_draft(self, job: Job, matched: bool) -> bool:
        """Without a match V1 drafts nothing, and V2 verifies padding."""
        return job.done > 0 and job.fault != "no_drafts" and (matched or self.launch.on_runner_v2)

    def _verify(self, job: Job, drafted: int, matched: bool) -> int:
        """Counts acceptance before the reply is cut at its end, as vLLM does."""
        accepted, chance, behaviour = 0, job.acceptance, self.launch.behaviour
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
