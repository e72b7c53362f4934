"""The burst: replies made many at once and not timed, because that is the cheap way to learn acceptance."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from statistics import fmean

from spectune.core.measurement import Burst, Counters, LoadRun, RefusedError, ReplySteps
from spectune.stats.acceptance import FEWEST_SHARED
from spectune.stats.counters import total
from spectune.stats.speed import requests_in_flight
from spectune.stats.stopping import MOST_SECONDS, replies_wanted
from spectune.trial.client import Client, Timing
from spectune.trial.load import reply_steps
from spectune.trial.prompts import Call, Pool, first_turns, fresh_salt
from spectune.trial.watch import Watch

MOST_STREAMS = 32
#: Sent beyond the need, since a reply that turns out to be missing would have the server to itself.
_SPARE_REPLIES = 4

#: Requests of one conversation, to be sent one after another.
_Chain = list[Call]


def _wave_s(runs: Sequence[LoadRun], width: int) -> float:
    """What so many replies at once should take, going by the widest load."""
    run = max(runs, key=requests_in_flight)
    streams = max(requests_in_flight(run), 1)
    reply_s, prefill_s = (
        fmean(s.e2e_ms for s in run.samples) / 1000,
        min(s.ttft_ms for s in run.samples) / 1000,
    )
    # Prefills take turns. Steps are shared: nearly for free on a GPU, and far from it on a CPU.
    return reply_s * math.sqrt(max(width / streams, 1)) + max(width - streams, 0) * prefill_s


def burst_width(runs: Sequence[LoadRun], seconds: float) -> int:
    """The most streams of which one wave should end in time. It can be none."""
    return next((width for width in range(MOST_STREAMS, 0, -1) if _wave_s(runs, width) <= seconds), 0)


def _untimed(pool: Pool, runs: Sequence[LoadRun], width: int, salt: str) -> list[_Chain]:
    """The first wave joins conversations part-way, or it would hold only opening turns. Those come last."""
    sent = {(sample.conversation, sample.turn) for run in runs for sample in run.samples}
    sent |= {(refusal.conversation, refusal.turn) for run in runs for refusal in run.refusals}
    joined_at = first_turns(pool, width)
    chains, skipped = [], []
    for number, conversation in pool.items():
        calls = [
            Call(number, n, each, salt) for n, each in enumerate(conversation) if (number, n) not in sent
        ]
        chains.append([call for call in calls if call.turn >= joined_at.get(number, 0)])
        skipped.append([call for call in calls if call.turn < joined_at.get(number, 0)])
    return list(filter(None, chains + skipped))


def _replays(pool: Pool, runs: Sequence[LoadRun], width: int, salt: str) -> list[Call]:
    """Timed requests of the narrower loads, to tell on equal prompts whether load changes acceptance."""
    keys: list[tuple[int, int]] = []
    for run in runs:
        if requests_in_flight(run) < width:
            keys += list(dict.fromkeys((s.conversation, s.turn) for s in run.samples))[:FEWEST_SHARED]
    return [Call(number, turn, pool[number][turn], salt) for number, turn in dict.fromkeys(keys)]


class BurstDriver:
    """Every request that is sent is finished and counted, so that short replies are not favoured."""

    def __init__(
        self,
        client: Client,
        pools: Sequence[Pool],
        runs: Sequence[LoadRun],
        precision: float,
        room_s: float,
        rough_precision: float = 0.0,
        patience_s: float = 0.0,
    ) -> None:
        """`runs` are the timed ones. Whatever the server does, the burst ends within `room_s`.

        Beyond the replies that fit in `patience_s`, it goes on only as far as `rough_precision`.
        """
        self._client, self._precision = client, precision
        self._rough_precision = max(precision, rough_precision)
        self._sending_s = min(MOST_SECONDS, room_s / 3)
        self._width = burst_width(runs, self._sending_s)
        pool, salt = {number: turns for each in pools for number, turns in each.items()}, fresh_salt()
        self._waiting = deque(_untimed(pool, runs, self._width, salt))
        self._known = [reply for run in runs for reply in run.acceptance]
        self._affordable = len(self._known) + int(MOST_STREAMS * patience_s / _wave_s(runs, MOST_STREAMS))
        is_wanted = bool(self._waiting) and self._replies_wanted() > 0
        self._replays = deque(_replays(pool, runs, self._width, salt) if is_wanted or len(runs) > 1 else ())
        # Replays speak for the widest load only if they have as much company.
        self._least_sent = min(self._width, math.ceil(max(map(requests_in_flight, runs))))
        self.has_work = self._width > 1 and (is_wanted or bool(self._replays))
        self._timings: list[Timing] = []
        #: Each request's place in the order of sending, and for one that is no replay, its chain.
        self._in_flight: dict[asyncio.Task[Counters | None], tuple[int, Call, _Chain | None]] = {}
        self._finished: dict[int, tuple[ReplySteps, Counters] | None] = {}

    async def run(self, stall_s: float, is_building: Callable[[], bool] = lambda: False) -> None:
        excused = began = time.perf_counter()

        def last_byte() -> float:
            # Requests may queue for long, so only the silence of all is a stall.
            nonlocal excused
            excused = time.perf_counter() if is_building() else excused
            return max([excused, *(self._timings[at].last_byte for at, *_ in self._in_flight.values())])

        watch = asyncio.create_task(Watch().run(last_byte, stall_s))
        try:
            self._send_more()
            while self._in_flight and (left_s := began + 3 * self._sending_s - time.perf_counter()) > 0:
                tasks = [watch, *self._in_flight]
                await asyncio.wait(tasks, timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
                if watch.done():
                    watch.result()
                for task in [task for task in self._in_flight if task.done()]:
                    self._count(task)
                if time.perf_counter() - began < self._sending_s:
                    self._send_more()
        finally:
            for each in (watch, *self._in_flight):
                each.cancel()
            await asyncio.gather(watch, *self._in_flight, return_exceptions=True)

    @property
    def burst(self) -> Burst:
        """If it was cut off, the replies that were sent before the first unfinished one."""
        count = min((at for at, *_ in self._in_flight.values()), default=len(self._timings))
        replies = [reply for at in range(count) if (reply := self._finished[at])]
        return Burst(tuple(steps for steps, _ in replies), total(counters for _, counters in replies))

    def _replies_wanted(self) -> int:
        fine, rough = (replies_wanted(self._known, each) for each in (self._precision, self._rough_precision))
        return max(rough, min(fine, self._affordable - len(self._known)))

    def _send_more(self) -> None:
        while self._replays and len(self._in_flight) < self._width:
            self._send(self._replays.popleft(), None)
        under_way = sum(chain is not None for *_, chain in self._in_flight.values())
        missing = self._replies_wanted() - under_way
        count = max(missing + _SPARE_REPLIES if missing > 0 else 0, self._least_sent - len(self._timings))
        for _ in range(min(count, self._width - len(self._in_flight), len(self._waiting))):
            call, *rest = self._waiting.popleft()
            self._send(call, rest)

    def _send(self, call: Call, rest: _Chain | None) -> None:
        timing = Timing(time.perf_counter())
        self._in_flight[asyncio.create_task(self._stream(call, timing))] = len(self._timings), call, rest
        self._timings.append(timing)

    async def _stream(self, call: Call, timing: Timing) -> Counters | None:
        try:
            return (await self._client.stream(call, timing, read=False)).drafting
        except RefusedError:
            return None

    def _count(self, task: asyncio.Task[Counters | None]) -> None:
        drafting = task.result()
        at, call, rest = self._in_flight.pop(task)
        self._finished[at] = None
        if drafting:
            self._known.append(steps := reply_steps(call.conversation, call.turn, drafting))
            self._finished[at] = steps, drafting
        if rest:
            self._waiting.appendleft(rest)
