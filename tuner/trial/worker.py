"""The process that runs one trial, and outlives spectune just long enough to stop the server.

It reads a pickled trial from standard input and writes pickled events to standard output. When standard
input closes, however its parent ended, it abandons the trial.
"""

import asyncio
import contextlib
import os
import pickle
import resource
import signal
import sys
import traceback
from pathlib import Path

import uvloop

from spectune.core.measurement import Measurement, TrialError
from spectune.engine.log_lines import hide_secrets
from spectune.engine.own_trouble import own_failure
from spectune.engine.processes import adopt_orphans
from spectune.trial.run import TrialSpec, run_trial

_LONGEST_TRACE = 1 << 15


def _send(event: str | Measurement) -> None:
    with contextlib.suppress(BrokenPipeError):
        pickle.dump(event, sys.stdout.buffer)
        sys.stdout.buffer.flush()


async def _measure(spec: TrialSpec, log: Path) -> Measurement:
    try:
        return await run_trial(spec, log, _send)
    except Exception as error:
        # Standard error is the log.
        with contextlib.suppress(OSError):
            trace = hide_secrets(traceback.format_exc(), spec.server.hidden)
            print(trace[:_LONGEST_TRACE], file=sys.stderr, flush=True)
        return Measurement(failure=error.failure if isinstance(error, TrialError) else own_failure(error))


async def _run_until_abandoned(spec: TrialSpec, log: Path) -> None:
    loop = asyncio.get_running_loop()
    trial = asyncio.create_task(_measure(spec, log))

    def abandon() -> None:
        loop.remove_reader(sys.stdin)
        trial.cancel()

    loop.add_reader(sys.stdin, abandon)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, abandon)
    with contextlib.suppress(asyncio.CancelledError):
        _send(await trial)


def main() -> None:
    adopt_orphans()
    # Every stream is a socket, and the usual soft limit is 1024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        uvloop.run(_run_until_abandoned(*pickle.load(sys.stdin.buffer)))
    # An ordinary exit would complain about flushing to a parent that is gone.
    os._exit(0)


if __name__ == "__main__":
    main()
