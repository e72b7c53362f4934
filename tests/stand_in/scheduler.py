"""As much of vLLM's schedulers as a `--scheduler-cls` builds on, under vLLM's names."""

import importlib
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from tests.stand_in.launch import Launch


@dataclass
class Request:
    #: Prompt tokens that no step has been given yet.
    unscheduled: int
    spec_token_ids: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class SchedulerOutput:
    num_scheduled_tokens: dict[str, int]
    #: The drafts that this step verifies, for the requests that have any.
    scheduled_spec_decode_tokens: dict[str, list[int]]
    #: The K that this step drafts, for the next one.
    num_spec_tokens_to_schedule: int


@dataclass(frozen=True)
class ModelRunnerOutput:
    """Without `req_id_to_index`, which vLLM dropped in 0.34. Every release has `req_ids`."""

    req_ids: list[str]
    sampled_token_ids: list[list[int]]

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> "ModelRunnerOutput":
        """A runner orders its batch in its own way, and not as the scheduler does."""
        names = sorted(counts)
        return cls(names, [[0] * counts[name] for name in names])


class Scheduler:
    def __init__(self, vllm_config: Any, kv_cache_config: Any, block_size: int, **_: Any) -> None:
        launch = self._launch = vllm_config.launch
        self.requests: dict[str, Request] = {}
        self.num_spec_tokens = launch.length
        if launch.fault != "no_sweep_hook":
            lookup = [0, *map(launch.length_at, range(1, launch.capacity + 1))]
            self.dynamic_sd_lookup = lookup if launch.schedule else None

    def schedule(self, throttle_prefills: bool = False) -> SchedulerOutput:
        tokens, drafts = {}, {}
        for name, request in self.requests.items():
            tokens[name] = request.unscheduled or 1 + len(request.spec_token_ids)
            if request.spec_token_ids:
                drafts[name] = request.spec_token_ids
            request.unscheduled, request.spec_token_ids = 0, []
        lookup = self._launch.fault != "ignores_sweep_hook" and getattr(self, "dynamic_sd_lookup", None)
        length = lookup[len(tokens)] if lookup and tokens else self.num_spec_tokens
        return SchedulerOutput(tokens, drafts, length)

    def update_from_output(self, scheduler_output: SchedulerOutput, model_runner_output: Any) -> dict:
        return {}


class AsyncScheduler(Scheduler):
    """Schedules a step before the one before it has drafted, so with placeholders for the drafts."""

    def schedule(self, throttle_prefills: bool = False) -> SchedulerOutput:
        step = super().schedule(throttle_prefills)
        for request in self.requests.values():
            request.spec_token_ids = [-1] * step.num_spec_tokens_to_schedule
        return step


MODULES = {
    "vllm.v1.core.sched.scheduler": SimpleNamespace(Scheduler=Scheduler),
    "vllm.v1.core.sched.async_scheduler": SimpleNamespace(AsyncScheduler=AsyncScheduler),
}


def load_scheduler(launch: Launch, clock: Callable[[], float]) -> Scheduler:
    """Imports the launch's class and makes one as vLLM does. Its `time.perf_counter` becomes `clock`."""
    sys.modules.update(MODULES)
    module_name, _, name = launch.config["scheduler-cls"].rpartition(".")
    module = importlib.import_module(module_name)
    module.time = SimpleNamespace(**{**vars(time), "perf_counter": clock})
    is_async = launch.on_runner_v2 and not launch.config.get("no-async-scheduling")
    config = SimpleNamespace(launch=launch, scheduler_config=SimpleNamespace(async_scheduling=is_async))
    return getattr(module, name)(vllm_config=config, kv_cache_config=None, block_size=16)
