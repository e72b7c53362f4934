"""Telling a server that has gone silent from a client that was not running, as when the job is paused."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from spectune.core.causes import Cause
from spectune.core.measurement import TrialError

#: A busy machine can keep a process waiting for less than this.
LEAST_PAUSE_S = 0.5
_TICK_S = 0.1
_SLICES = 10
_T = TypeVar("_T")


class Watch:
    def __init__(self) -> None:
        #: How late the ticks came, pauses aside. It grows when the client cannot keep up.
        self.late_s = 0.0
        #: The end and the length of each.
        self._pauses: list[tuple[float, float]] = []
        self._looked, self._cpu_s = time.perf_counter(), time.process_time()

    def paused_since(self, moment: float) -> float:
        """The seconds in which this process neither ran nor chose to sleep."""
        now, cpu_s = time.perf_counter(), time.process_time()
        absent_s = now - self._looked - (cpu_s - self._cpu_s)
        if absent_s > _TICK_S + LEAST_PAUSE_S:
            self._pauses.append((now, absent_s))
        self._looked, self._cpu_s = now, cpu_s
        return sum(min(seconds, end - moment) for end, seconds in self._pauses if end > moment)

    async def run(self, last_byte: Callable[[], float | None], stall_s: float) -> None:
        """Tick until cancelled. Raise once `last_byte` lies too far back."""
        while True:
            asleep = time.perf_counter()
            await asyncio.sleep(_TICK_S)
            self.late_s += max(0.0, self._awake_since(asleep) - _TICK_S)
            if (moment := last_byte()) is not None and self._awake_since(moment) > stall_s:
                raise TrialError(Cause.STALLED, f"a stream sent nothing for {stall_s:g} s")

    def _awake_since(self, moment: float) -> float:
        return time.perf_counter() - moment - self.paused_since(moment)


async def within(seconds: float, work: Awaitable[_T]) -> _T:
    """Like `asyncio.wait_for`, but the time is waited in slices, and a pause uses up only one."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(_SLICES):
            await asyncio.wait([task], timeout=seconds / _SLICES)
            if task.done():
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
