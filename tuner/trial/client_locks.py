"""Lock files, one for each CPU, which keep trials that run side by side from starving each other's client."""

import asyncio
import contextlib
import fcntl
import itertools
from collections.abc import AsyncIterator
from pathlib import Path


@contextlib.asynccontextmanager
async def hold_any(locks: tuple[Path, ...]) -> AsyncIterator[None]:
    if not locks:
        yield
        return
    for lock in itertools.cycle(locks):
        with lock.open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                await asyncio.sleep(0.02)
                continue
            yield
            return
