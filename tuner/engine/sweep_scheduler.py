"""A vLLM scheduler that takes turns through the proposal lengths, and logs each step.

It runs inside vLLM's engine, copied into a trial's folder, so it imports nothing of spectune.
`sweep_channel` is the other end of its two files. vLLM's names that it uses are private.
"""

import json
import random
import time
from pathlib import Path
from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler

_FOLDER = Path(__file__).parent
#: The first step of a slice verifies the length before it, so it cannot be timed.
_SLICE_STEPS = 6


class _Sweeping(Scheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sweep_tables = {k: [k] * len(self.dynamic_sd_lookup) for k in range(self.num_spec_tokens + 1)}
        self._sweep_log = (_FOLDER / "steps.jsonl").open("a", buffering=1)
        self._sweep_order = random.Random(0)
        self._sweep_waiting: list[int] = []
        self._sweep_steps_left = 0

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        if not self._sweep_steps_left:
            self.dynamic_sd_lookup: list[int] = self._sweep_tables[self._next_sweep_length()]
            self._sweep_steps_left = _SLICE_STEPS
        step = super().schedule(*args, **kwargs)
        self._sweep_steps_left -= bool(step.num_scheduled_tokens)
        return step

    def _next_sweep_length(self) -> int:
        wanted = json.loads((_FOLDER / "lengths.json").read_bytes())
        self._sweep_waiting = [length for length in self._sweep_waiting if length in wanted]
        if not self._sweep_waiting:
            self._sweep_waiting = self._sweep_order.sample(wanted, len(wanted))
        return self._sweep_waiting.pop()

    def update_from_output(self, step: Any, output: Any, *args: Any, **kwargs: Any) -> Any:
        # From one output to the next is a step's time, also where async scheduling overlaps steps.
        now, drafts, sampled = (
            time.perf_counter(),
            step.scheduled_spec_decode_tokens,
            dict(zip(output.req_ids, output.sampled_token_ids, strict=False)),
        )
        requests = {
            name: (tokens, len(drafts.get(name, ())), len(sampled[name]))
            for name, tokens in step.num_scheduled_tokens.items()
            if sampled and name in self.requests
        }
        if step.num_scheduled_tokens:
            line = [now, step.num_spec_tokens_to_schedule, requests]
            self._sweep_log.write(json.dumps(line) + "\n")
        return super().update_from_output(step, output, *args, **kwargs)


class _AsyncSweeping(_Sweeping, AsyncScheduler):
    pass


class Sweeper:
    """Becomes the subclass of whichever scheduler vLLM would have chosen."""

    def __new__(cls, *, vllm_config: Any, **kwargs: Any) -> Any:
        kind = _AsyncSweeping if vllm_config.scheduler_config.async_scheduling else _Sweeping
        return kind(vllm_config=vllm_config, **kwargs)
