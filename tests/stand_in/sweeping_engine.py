"""The stand-in's engine when a `--scheduler-cls` chooses the K of each step."""

import traceback
from collections.abc import Callable, Mapping

from tests.stand_in.engine import Engine, Job
from tests.stand_in.launch import Launch
from tests.stand_in.scheduler import ModelRunnerOutput, Request, load_scheduler


class SweepingEngine(Engine):
    def __init__(self, launch: Launch, crash: Callable[[bool], None]) -> None:
        super().__init__(launch)
        self._scheduler, self._crash = load_scheduler(launch, lambda: self._clock), crash
        self._behaviours = [launch.behaviour_at(length) for length in range(launch.length + 1)]
        #: The K of the step before, which this one verifies.
        self._drafted = launch.length

    async def _step_until_idle(self) -> None:
        try:
            await super()._step_until_idle()
        except Exception:  # A scheduler that raises takes vLLM's engine with it.
            traceback.print_exc()
            self._crash(False)

    async def _step(self, prefills: Mapping[Job, int]) -> None:
        scheduler, behaviour = self._scheduler, self._behaviours[self._drafted]
        matches = {job: self._has_match(job, behaviour) for job in self.running}
        drafting = {job for job in self.running if self._has_draft(job, matches[job])}
        scheduler.requests = {
            job.name: Request(prefills.get(job, 0), [-1] * self._drafted * (job in drafting))
            for job in self.running
        }
        step = scheduler.schedule()
        await self._spend(self._decode_s(step.num_spec_tokens_to_schedule, len(drafting)), prefills)

        sampled = dict.fromkeys(step.num_scheduled_tokens, 1)
        for job in self.running:
            drafts = step.scheduled_spec_decode_tokens.get(job.name, ())
            sampled[job.name] += self._verify(job, len(drafts), matches[job], behaviour)
        # A request that was aborted meanwhile is in the output, and no longer in the scheduler.
        scheduler.requests = {job.name: scheduler.requests[job.name] for job in self.running}
        scheduler.update_from_output(step, ModelRunnerOutput.of(sampled))
        self._drafted = step.num_spec_tokens_to_schedule
        for job in self.running:
            self._emit(job, sampled[job.name])

    def _decode_s(self, next_length: int, drafting: int) -> float:
        scenario, running = self.launch.scenario, len(self.running)
        behaviour, share = self._behaviours[self._drafted], drafting / running
        verify_s = scenario.verify_s(behaviour, self._drafted * share, running)
        draft_s = scenario.draft_s(self._behaviours[next_length], next_length * share)
        return (verify_s + draft_s) * behaviour.sweep_slowdown ** (self._drafted / (self.launch.length or 1))
