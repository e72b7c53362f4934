"""Running a trial in a process of its own, so that trials share no CPU lock and no server is orphaned."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from spectune.core.causes import Cause
from spectune.core.measurement import Failure, Measurement
from spectune.engine.bounded_log import create_private
from spectune.trial.run import TrialSpec


class TrialProcess:
    def __init__(self, spec: TrialSpec, log: Path, inherited_fds: Sequence[int] = ()) -> None:
        self._job = (spec, log)
        create_private(log)
        with log.open("a") as errors:
            # A session of its own keeps the terminal's signals from cutting its clean-up short.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spectune.trial.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
                pass_fds=inherited_fds,
            )

    def events(self) -> Iterator[str | Measurement]:
        """Each phase as it begins, then the measurement."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        try:
            pickle.dump(self._job, stdin)
            stdin.flush()
            while not isinstance(event := pickle.load(stdout), Measurement):
                yield event
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            event = Measurement(
                failure=Failure(Cause.WORKER_LOST, "the process that ran the trial ended early")
            )
        finally:
            self.abandon()
            stdout.read()
            stdout.close()
            # Until it is waited for, the worker's id cannot be reused, so this group is still ours.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        yield event

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
