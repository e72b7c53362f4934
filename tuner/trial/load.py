"""Driving one load level: fixed concurrency or Poisson arrivals, from warm-up until the rule says stop."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, replace
from typing import Any

from spectune.core.causes import Cause
from spectune.core.measurement import Counters, LoadRun, Refusal, RefusedError, ReplySteps, Sample, TrialError
from spectune.engine import metrics
from spectune.profiles.profile import Load
from spectune.stats.counters import add, decode_steps
from spectune.stats.stopping import Stop
from spectune.trial.client import Client, Timing
from spectune.trial.prompts import Call, Feed, Pool, fresh_salt, open_conversations, with_params
from spectune.trial.replies import Reply, asks_for_structure, is_looping, is_well_formed
from spectune.trial.watch import Watch

#: Replies of each load that are read whole and kept for the output check.
KEPT_REPLIES = 48
#: Arrivals that leave this many requests unanswered are an overload, whatever the latencies say.
MOST_IN_FLIGHT = 4096
_WARM_UP_TOKENS = 8
_STAGGER_TOKENS = 256
_WARM_UP_ARRIVALS = 8
_ARRIVAL_BLOCK = 16
_FEWEST_REFUSALS = 5
#: Pauses below this share of a load's time do not pay for a retake.
_HARMLESS_PAUSE = 0.02


@dataclass(frozen=True)
class Exchange:
    call: Call
    reply: Reply


def reply_steps(conversation: int, turn: int, drafting: Counters) -> ReplySteps:
    return ReplySteps(conversation, turn, max(drafting.generated - 1, 0), decode_steps(drafting))


def arrival_gaps(rate: float) -> Iterator[float]:
    """Poisson gaps, the same for every trial. Each block is scaled so that a short run gets the full rate."""
    draws = random.Random(0)
    while True:
        block = [draws.expovariate(1) for _ in range(_ARRIVAL_BLOCK)]
        scale = _ARRIVAL_BLOCK / rate / sum(block)
        yield from (gap * scale for gap in block)


class LoadDriver:
    """Holds the load steady while the measured requests run.

    Warm-up requests fill the server first, and requests go on being sent until the measured ones have all
    finished. So no measured request sees a server that is filling up or draining.
    """

    def __init__(
        self,
        client: Client,
        load: Load,
        warm_up: Pool,
        pool: Pool,
        rule: Callable[[LoadRun, float], Stop | None],
        stall_s: float,
        on_warm: Callable[[], None] = lambda: None,
        most_requests: float = math.inf,
    ) -> None:
        self._client, self._load, self._rule = client, load, rule
        self._stall_s, self._on_warm, self._most_requests = stall_s, on_warm, most_requests
        salt = fresh_salt()
        # Sharing a salt warms the prefixes that the traffic really shares, such as its system prompt.
        self._warm_up = Feed(warm_up, fresh_salt() if warm_up.keys() & pool.keys() else salt)
        self._feed = Feed(pool, salt, open_conversations(load))
        self._tasks: set[asyncio.Task[None]] = set()
        self._in_flight: set[Timing] = set()
        self._opening: list[Timing] = []
        self._started: float | None = None
        self._first_counters = Counters()
        #: The tokens of requests sent since those counters were read, which the server must have counted.
        self._counted_from, self._tokens_since = math.inf, 0
        self._attempts = self._sent = self._settled = 0
        self._refusals: list[Refusal] = []
        self._finished_early: dict[int, tuple[Sample, Counters | None] | None] = {}
        self._samples: list[Sample] = []
        #: The sum over the samples, for as long as each reply has given its own.
        self._drafting: Counters | None = Counters()
        self._acceptance: list[ReplySteps] = []
        self._next_look = 1
        self._kept: dict[int, Exchange] = {}
        self._watch = Watch()
        self._stop: asyncio.Future[Stop] = asyncio.get_running_loop().create_future()

    async def run(self) -> tuple[LoadRun, list[Exchange]]:
        self._spawn(self._watch.run(self._oldest_byte, self._stall_s))
        self._spawn(self._begin())
        began, cpu_began = time.perf_counter(), time.thread_time()
        try:
            stop = await self._stop
            wall_s = time.perf_counter() - began - self._watch.paused_since(began)
            busy_share = (time.thread_time() - cpu_began) / wall_s
            pause = self._pause()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if not self._samples:
            raise TrialError(Cause.OVERLOADED, f"{MOST_IN_FLIGHT} requests piled up at {self._load.label}")
        counters, reset = self._growth(await self._settled_counters())
        run = replace(
            self._run_so_far(),
            # The server's counters also hold warm-up replies, replays and replies that were cut off.
            counters=metrics.with_drafting(counters, self._drafting) if self._drafting else counters,
            lost=stop is Stop.LOST,
            overloaded=stop is Stop.OVERLOADED,
            client_saturated=busy_share > 0.85 or self._watch.late_s > 0.25 * wall_s,
            refusals=tuple(dict.fromkeys(self._refusals)),
            disturbance=pause or reset,
        )
        return run, [exchange for _, exchange in sorted(self._kept.items())]

    def _pause(self) -> str | None:
        started = self._started or time.perf_counter()
        paused_s = self._watch.paused_since(started)
        is_material = paused_s > _HARMLESS_PAUSE * (time.perf_counter() - started)
        return f"the job was paused for {paused_s:.1f} s" if is_material else None

    def _growth(self, last: Counters) -> tuple[Counters, str | None]:
        """Of the server's counters. After a reset they may have passed the first reading again."""
        growth = add(last, self._first_counters, sign=-1)
        if self._tokens_since and last == self._first_counters:
            raise TrialError(Cause.NO_METRICS, "/metrics stood still while the server replied")
        if metrics.went_backwards(growth) or 0 < growth.generated < 0.9 * self._tokens_since:
            return last, "the server's counters went backwards"
        return growth, None

    def _run_so_far(self) -> LoadRun:
        acceptance = tuple(self._acceptance) if self._drafting else ()
        return LoadRun(self._load, tuple(self._samples), acceptance=acceptance)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._stop.done():
            self._stop.set_exception(error)

    def _finish(self, stop: Stop) -> None:
        if not self._stop.done():
            self._stop.set_result(stop)

    def _oldest_byte(self) -> float | None:
        return min((timing.last_byte for timing in self._in_flight), default=None)

    async def _begin(self) -> None:
        for call in self._feed.primers:
            await self._stream(call, Timing(time.perf_counter()), read=False)
        if not self._load.concurrency:
            await self._arrive()
            return
        self._opening = [Timing(time.perf_counter()) for _ in range(self._load.concurrency)]
        for position in range(self._load.concurrency):
            self._spawn(self._keep_stream_busy(position))

    async def _keep_stream_busy(self, position: int) -> None:
        # Warm-up replies of graded lengths keep the streams from moving in step.
        await self._send_warm_up(self._opening[position], stagger=position / len(self._opening))
        while self._started is None and any(
            timing.first_token is None and timing in self._in_flight for timing in self._opening
        ):
            await self._send_warm_up(Timing(time.perf_counter()), stagger=position / len(self._opening))
        await self._start_measuring()
        while not self._stop.done():
            await self._send_measured(time.perf_counter())

    async def _arrive(self) -> None:
        await self._send_warm_up(Timing(time.perf_counter()), stagger=0)

        async def send_warm_up(due: float) -> None:
            self._opening.append(Timing(due))
            await self._send_warm_up(self._opening[-1], stagger=None)

        def is_full() -> bool:
            # The server has filled by the time that the slowest of the first arrivals is done.
            first = self._opening[:_WARM_UP_ARRIVALS]
            return len(first) == _WARM_UP_ARRIVALS and self._in_flight.isdisjoint(first)

        await self._send_at_rate(send_warm_up, until=is_full)
        await self._start_measuring()
        await self._send_at_rate(self._send_measured, until=self._stop.done)

    async def _send_at_rate(
        self, send: Callable[[float], Coroutine[Any, Any, None]], until: Callable[[], bool]
    ) -> None:
        gaps = arrival_gaps(self._load.request_rate or 1)
        due = time.perf_counter()
        while not until():
            if len(self._in_flight) >= MOST_IN_FLIGHT:
                self._finish(Stop.OVERLOADED)
            self._spawn(send(due))
            due += next(gaps)
            await asyncio.sleep(due - time.perf_counter())
            # Making up for a pause would overload the server.
            due += self._watch.paused_since(due)

    async def _start_measuring(self) -> None:
        if self._started is None:
            self._started = time.perf_counter()
            self._on_warm()
            self._first_counters, _ = await self._client.counters()
            self._counted_from = time.perf_counter()

    async def _stream(self, call: Call, timing: Timing, *, read: bool) -> Reply | None:
        """None for a request that is refused, as a few in any real log are."""
        self._in_flight.add(timing)
        self._attempts += 1
        try:
            return await self._client.stream(call, timing, read=read)
        except RefusedError as error:
            self._refusals.append(Refusal(call.conversation, call.turn, error.failure.detail))
            if len(self._refusals) >= max(_FEWEST_REFUSALS, self._attempts / 2):
                raise
            return None
        finally:
            self._in_flight.discard(timing)

    async def _send_warm_up(self, timing: Timing, stagger: float | None) -> None:
        call = self._warm_up.take()
        if stagger is not None:
            limit = call.request.params["max_tokens"]
            tokens = min(limit, _WARM_UP_TOKENS + round(stagger * min(limit, _STAGGER_TOKENS)))
            call = replace(call, request=with_params(call.request, max_tokens=tokens, min_tokens=0))
        await self._stream(call, timing, read=False)

    async def _send_measured(self, due: float) -> None:
        position, call, timing = self._sent, self._feed.take(), Timing(due)
        self._sent += 1
        read = position < KEPT_REPLIES or asks_for_structure(call.request.params)
        reply = await self._stream(call, timing, read=read)
        self._feed.finish(call)
        if reply is None:
            self._finished_early[position] = None
            self._take_finished_prefix()
            return
        if due > self._counted_from:
            self._tokens_since += reply.output_tokens
        if position < KEPT_REPLIES:
            self._kept[position] = Exchange(call, reply)
        sample = Sample(
            conversation=call.conversation,
            turn=call.turn,
            due_s=due - (self._started or due),
            ttft_ms=1000 * ((timing.first_token or timing.last_byte) - due),
            e2e_ms=1000 * (timing.last_byte - due),
            longest_gap_ms=1000 * timing.longest_gap,
            prompt_tokens=reply.prompt_tokens,
            output_tokens=reply.output_tokens,
            cut_short=reply.finish_reason == "length",
            looping=is_looping(reply) if read else None,
            well_formed=is_well_formed(reply, call.request.params) if read else None,
        )
        self._finished_early[position] = sample, reply.drafting
        self._take_finished_prefix()

    def _take_finished_prefix(self) -> None:
        while self._settled in self._finished_early and not self._stop.done():
            if finished := self._finished_early.pop(self._settled):
                sample, drafting = finished
                self._samples.append(sample)
                self._drafting = self._drafting and drafting and add(self._drafting, drafting)
                if drafting:
                    self._acceptance.append(reply_steps(sample.conversation, sample.turn, drafting))
            self._settled += 1
            if self._samples and self._settled >= self._most_requests:
                self._finish(Stop.ENOUGH)
            elif len(self._samples) >= self._next_look:
                # Looking at geometric steps keeps the rule's total cost linear in the samples.
                self._next_look = len(self._samples) + max(1, len(self._samples) // 16)
                elapsed_s = time.perf_counter() - (self._started or 0)
                if stop := self._rule(self._run_so_far(), elapsed_s):
                    self._finish(stop)

    async def _settled_counters(self) -> Counters:
        """Read until the cancelled requests are gone and two reads agree, or for ten seconds."""
        previous = None
        deadline = time.perf_counter() + 10
        while True:
            counters, running = await self._client.counters()
            if (counters == previous and not running) or time.perf_counter() > deadline:
                return counters
            previous = counters
            await asyncio.sleep(0.02)
