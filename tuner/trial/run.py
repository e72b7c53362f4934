"""The trial: from a server's settings and a load to a measurement. It knows nothing of Optuna or storage."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp

from spectune.core.causes import Blame, Cause
from spectune.core.effort import Effort
from spectune.core.goal import Goal
from spectune.core.measurement import Failure, Measurement, TrialError
from spectune.engine import server_log
from spectune.engine.failure_kinds import shortage_in
from spectune.engine.gpus import wait_for_memory
from spectune.engine.server import Server, ServerSpec
from spectune.engine.smi import Gpu
from spectune.engine.sweep_channel import SweepChannel
from spectune.profiles.profile import Load
from spectune.stats.stopping import MOST_SECONDS, StopRule
from spectune.trial.burst import BurstDriver
from spectune.trial.check import Check, CheckSpec
from spectune.trial.client import Client, open_session
from spectune.trial.client_locks import hold_any
from spectune.trial.context import find_tight_requests, has_chat_template
from spectune.trial.load import LoadDriver
from spectune.trial.privacy import hide_prompts
from spectune.trial.prompts import Pool, distinct_requests, fit, open_conversations
from spectune.trial.scoring import Scorer
from spectune.trial.scratch import scratch_folder
from spectune.trial.sweeping import Rule, Sweeping, SweepSpec
from spectune.trial.takes import Take, in_turns, take_until_settled

# Killing workers during a ROCm teardown can strand their memory, so the usual grace is long.
_GRACE_S = 60
_ABANDONED_GRACE_S = 20
_MEMORY_WAIT_S = 180
_PORT_ATTEMPTS = 3
_LEAST_PATIENCE_S = 2.0
# The front end fails its requests a moment before it reports the engine dead.
_REPORT_LAG_S = 0.3
_SERVER_ERRORS = (TrialError, aiohttp.ClientError)


@dataclass(frozen=True)
class TrialSpec:
    server: ServerSpec
    loads: tuple[Load, ...]
    warm_up: Pool
    pools: tuple[Pool, ...]
    goal: Goal
    effort: Effort
    check: CheckSpec
    start_timeout_s: float
    stall_timeout_s: float
    #: The trial is over, its server gone, within this time.
    seconds_left: float = math.inf
    #: False for drafters that remember earlier replies.
    may_replay: bool = True
    #: None makes the trial find them itself.
    tight_requests: tuple[tuple[int, int, int], ...] | None = None
    gpus: tuple[Gpu, ...] = ()
    #: Lock files, one for each CPU. A trial holds one while it drives load.
    client_locks: tuple[Path, ...] = ()
    sweep: SweepSpec | None = None

    @property
    def may_burst(self) -> bool:
        return self.effort.may_burst and self.may_replay


async def run_trial(spec: TrialSpec, log: Path, on_phase: Callable[[str], None]) -> Measurement:
    """Run in a process of its own: it ends every descendant of the process that it runs in."""
    deadline = time.monotonic() + spec.seconds_left
    for _ in range(_PORT_ATTEMPTS):
        with scratch_folder() as scratch:
            measurement = await _Trial(spec, on_phase, deadline).run(scratch, log)
        if measurement.failure is None or measurement.failure.cause != Cause.PORT_TAKEN:
            break
    return measurement


class _Trial:
    def __init__(self, spec: TrialSpec, on_phase: Callable[[str], None], deadline: float) -> None:
        self._spec, self._on_phase, self._deadline = spec, on_phase, deadline
        self._measurement = Measurement()
        self._sweeping: Sweeping | None = None
        self._phase, self._phase_began = "", 0.0
        self._work_deadline = deadline - min(10.0, 0.1 * self._seconds_left)

    def _enter(self, phase: str) -> None:
        if phase == self._phase:
            return
        now, seconds = time.monotonic(), self._measurement.seconds
        if self._phase:
            seconds[self._phase] = seconds.get(self._phase, 0.0) + now - self._phase_began
        self._phase, self._phase_began = phase, now
        if phase:
            self._on_phase(phase)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def _work_s(self) -> float:
        """What is left, less the time kept for stopping the server."""
        return self._work_deadline - time.monotonic()

    async def run(self, scratch: Path, log: Path) -> Measurement:
        spec, measurement = self._spec, self._measurement
        self._enter("launch")
        server_spec = spec.server
        if spec.sweep:
            self._sweeping = Sweeping(spec.sweep, SweepChannel(scratch, spec.sweep.lengths))
            server_spec = replace(server_spec, env=self._sweeping.channel.on_path(server_spec.env))
        server = Server(server_spec, scratch, log)
        grace_s: float = _ABANDONED_GRACE_S
        try:
            async with open_session(server.url, server.api_key) as session:
                client = Client(
                    session,
                    server.model_name,
                    timeout_s=spec.stall_timeout_s,
                    speculates=spec.server.speculates,
                    is_building=lambda: server.is_building,
                    names_requests=bool(spec.sweep),
                )
                failure = await self._measure_in_time(server, client)
            if failure:
                measurement.failure = self._explain(failure, server, client.most_connections)
            grace_s = _GRACE_S
        finally:
            self._enter("stop")
            server.stop(min(grace_s, self._seconds_left))
        if spec.gpus:
            wait_s = max(0.0, min(_MEMORY_WAIT_S, self._seconds_left))
            measurement.gpu_memory_held = not wait_for_memory(spec.gpus, wait_s)
        self._enter("")
        return measurement

    async def _measure_in_time(self, server: Server, client: Client) -> Failure | None:
        try:
            async with asyncio.timeout(self._work_s if math.isfinite(self._work_s) else None):
                return await _unless(server.watch(), self._measure(server, client)) or server.trouble
        except TimeoutError:
            return Failure(Cause.OUT_OF_TIME, "the budget ran out")
        except _SERVER_ERRORS as error:
            failure = _failure_of(error)
            # A server that has died gives no counters either.
            may_be_crash = failure.blame.is_candidates or failure.cause is Cause.NO_METRICS
            if may_be_crash and self._phase != "launch" and await _has_died(server, client):
                return Failure(Cause.CRASH_UNDER_LOAD, failure.detail)
            return failure

    def _explain(self, failure: Failure, server: Server, connections: int) -> Failure:
        failure = server.explain(failure, connections)
        failure = replace(failure, detail=self._without_prompts(failure.detail))
        # Only now, because a prompt that the server quotes can speak of a full disk too.
        return (failure.cause is Cause.FAILED_REQUESTS and shortage_in(failure.detail)) or failure

    async def _measure(self, server: Server, client: Client) -> None:
        spec, measurement = self._spec, self._measurement
        measurement.max_model_len = await server.wait_until_ready(client.get, spec.start_timeout_s)
        self._enter("warm-up")
        start_up = list(server.start_up)
        measurement.kv_cache_tokens = server_log.kv_cache_tokens(start_up)
        measurement.attention_backends = server_log.attention_backends(start_up)
        measurement.graph_tokens = server_log.graph_tokens(start_up)
        measurement.graph_downgrades = server_log.graph_downgrades(start_up)
        client.has_chat_template = await has_chat_template(client)
        warm_up, pools = await self._fit_prompts(client, measurement.max_model_len)

        kept = []
        async with hold_any(spec.client_locks):
            for level, pool in enumerate(pools):
                take = partial(self._take, server, client, level, warm_up, pool)
                run, exchanges = await take_until_settled(take, partial(self._retake_s, level))
                refusals = tuple(
                    replace(r, detail=self._without_prompts(server.without_secrets(r.detail)))
                    for r in run.refusals
                )
                measurement.runs.append(replace(run, refusals=refusals))
                kept.append(exchanges)
                if self._sweeping:
                    self._sweeping.keep(run)

        if spec.effort.check_if_pruned or not measurement.pruned:
            self._enter("check")
            scorer = Scorer(
                client,
                measurement.max_model_len,
                server_log.is_on_runner_v2(start_up),
                measurement.graph_tokens,
                server_log.step_tokens(start_up),
            )
            explain = partial(self._words_for, server, client)
            await Check(spec.check, scorer, measurement, explain).run(in_turns(kept))
        if spec.may_burst and not measurement.pruned and all(run.acceptance for run in measurement.runs):
            await self._burst(server, client, pools)
        if self._sweeping:
            if (
                not (measurement.pruned or measurement.scoring_error or measurement.probe_error)
                and spec.may_replay
            ):
                drive = partial(self._drive_between, client, warm_up, pools[-1])
                await self._sweeping.find_changes(drive, min(self._patience_s, self._work_s / 20))
            measurement.sweep = self._sweeping.sweep

    @property
    def _patience_s(self) -> float:
        """For precision beyond the need. It is worth more where another launch would cost more."""
        return min(max(self._measurement.seconds["launch"] / 2, _LEAST_PATIENCE_S), MOST_SECONDS)

    async def _drive_between(
        self, client: Client, warm_up: Pool, pool: Pool, streams: int, rule: Rule
    ) -> None:
        assert self._sweeping
        self._enter("measure")
        stall_s, begin = self._spec.stall_timeout_s, self._sweeping.begin
        async with hold_any(self._spec.client_locks):
            await LoadDriver(client, Load(streams), warm_up, pool, rule, stall_s, begin).run()

    def _retake_s(self, level: int) -> float:
        """The loads that remain, and the output check, keep their share of the time."""
        return self._work_s / (len(self._spec.loads) - level + 1) if self._spec.may_replay else 0.0

    async def _take(self, server: Server, client: Client, level: int, warm_up: Pool, pool: Pool) -> Take:
        """AITER builds some kernels at the first request that needs them. That is no stall: begin again."""
        spec, sweeping, compiles = self._spec, self._sweeping, 0

        def on_warm() -> None:
            nonlocal compiles
            compiles = server.compiles
            self._enter("measure")
            if sweeping:
                sweeping.begin()

        while True:
            self._enter("warm-up")
            rule = self._stop_rule(level, pool)
            if sweeping:
                sweeping.prepare(spec.loads[level].concurrency or 0)
            driver = LoadDriver(
                client,
                spec.loads[level],
                warm_up,
                pool,
                sweeping.rule(rule) if sweeping else rule,
                spec.stall_timeout_s,
                on_warm,
                most_requests=math.inf if spec.may_replay else rule.distinct_requests,
            )
            try:
                run, exchanges = await driver.run()
            except TrialError as error:
                may_repeat = error.failure.cause == Cause.STALLED and (
                    spec.may_replay or self._phase == "warm-up"
                )
                if not (may_repeat and await server.outlast_build(spec.start_timeout_s)):
                    raise
            else:
                compiled = "a kernel was compiled while measuring" if server.compiles > compiles else None
                return replace(run, disturbance=run.disturbance or compiled), exchanges

    async def _fit_prompts(self, client: Client, max_model_len: int) -> tuple[Pool, list[Pool]]:
        spec = self._spec
        tight = spec.tight_requests
        if tight is None:
            found = await find_tight_requests(client, [spec.warm_up, *spec.pools], max_model_len)
            self._measurement.tight_requests, tight = found, tuple(found)
        pools = [fit(pool, tight) for pool in spec.pools]
        if not all(pools):
            raise TrialError(Cause.PROMPTS_TOO_LONG, f"no prompt fits in a context of {max_model_len} tokens")
        return fit(spec.warm_up, tight) or pools[0], pools

    def _stop_rule(self, level: int, pool: Pool) -> StopRule:
        spec, effort = self._spec, self._spec.effort
        return StopRule(
            spec.goal,
            effort.precision,
            distinct_requests(pool, open_conversations(spec.loads[level])),
            seconds=min(MOST_SECONDS, 0.5 * self._seconds_left / (len(spec.loads) - level)),
            rival=effort.rival[level] if effort.rival else None,
            is_pair=effort.is_pair,
            burst_follows=spec.may_burst,
            rough_precision=effort.rough_precision,
            patience_s=self._patience_s,
        )

    async def _burst(self, server: Server, client: Client, pools: list[Pool]) -> None:
        spec, measurement = self._spec, self._measurement
        effort, room_s = spec.effort, 0.9 * self._work_s
        driver = BurstDriver(
            client,
            pools,
            measurement.runs,
            effort.precision,
            room_s,
            effort.rough_precision,
            self._patience_s,
        )
        check_failed = measurement.scoring_error or measurement.probe_error
        if not driver.has_work or (check_failed and await _has_died(server, client)):
            return
        self._enter("burst")
        if self._sweeping:
            self._sweeping.begin()
        await driver.run(spec.stall_timeout_s, client.is_building)
        measurement.burst = driver.burst
        if self._sweeping:
            self._sweeping.keep_burst(measurement.burst.acceptance)

    async def _words_for(self, server: Server, client: Client, error: Exception) -> str:
        """For an error that leaves the timing standing. One of the machine's is raised instead."""
        await asyncio.sleep(_REPORT_LAG_S)
        failure = _failure_of(error)
        if failure.blame.is_candidates:
            failure = Failure(Cause.FAILED_REQUESTS, str(error))
        failure = self._explain(failure, server, client.most_connections)
        if failure.blame is Blame.MACHINE:
            error = TrialError(failure.cause, failure.detail)
            error.failure = failure
            raise error
        return failure.detail

    def _without_prompts(self, message: str) -> str:
        # A server that never started has seen no prompt, though its error may share words with one.
        spec = self._spec
        banded = {place: (request,) for place, request in enumerate(spec.check.requests.values())}
        sent = [] if self._phase == "launch" else [spec.warm_up, *spec.pools, banded]
        return hide_prompts(message, sent)


def _failure_of(error: Exception) -> Failure:
    return error.failure if isinstance(error, TrialError) else Failure(Cause.FAILED_REQUESTS, repr(error))


async def _unless(watch: Coroutine[Any, Any, Failure], work: Coroutine[Any, Any, None]) -> Failure | None:
    """Do the work, unless the watch ends first."""
    tasks: list[asyncio.Task[Failure | None]] = [asyncio.create_task(work), asyncio.create_task(watch)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return min(done, key=tasks.index).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _has_died(server: Server, client: Client) -> bool:
    await asyncio.sleep(_REPORT_LAG_S)
    return server.exit_status is not None or not await server.is_healthy(client.get)
