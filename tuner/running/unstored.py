"""Finished launches that the database could not take, kept in the study's folder until it can."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spectune.core.launch import Launch
from spectune.output.files import write_atomically
from spectune.running.launch_log import STORED_LAUNCH, USERS_TEXT, LaunchLog

_RESERVE_BYTES = 4 << 20


class SafeKeeping:
    """Adds launches to the log, and loses no measurement if that fails."""

    def __init__(self, log: LaunchLog, folder: Path, conditions: Mapping[str, Any]) -> None:
        self._log, self._folder = log, folder
        text = json.dumps(json.loads(json.dumps(conditions)), sort_keys=True)
        self._digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        # Room for when the disk is full. The file has no name, so that even a killed run gives it back.
        self._reserve = contextlib.ExitStack()
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
            self._reserve = stack.pop_all()

    def add(self, launch: Launch) -> None:
        try:
            self._log.add(launch)
        except BaseException:
            self.close()
            if launch.measurement.failure is None:
                path = self._folder / f".unstored-{self._digest}-{launch.number}.json"
                with contextlib.suppress(OSError):
                    write_atomically(path, STORED_LAUNCH.dump_json(launch, exclude=USERS_TEXT).decode())
            raise

    def store_earlier(self) -> int:
        """Store what earlier runs kept under the same conditions, and return how many launches that was."""
        log, known = self._log, {launch.number for launch in self._log.launches}
        for path in sorted(self._folder.glob(".unstored-*.json"), key=lambda path: path.stat().st_mtime_ns):
            try:
                launch = STORED_LAUNCH.validate_json(path.read_bytes())
            except ValidationError:
                path.unlink()
                continue
            # Its number and its log stay its own, also while the conditions are others.
            log.next_number = max(log.next_number, launch.last_number + 1)
            if self._digest in path.name:
                if launch.number not in known:
                    log.add(launch)
                path.unlink()
        return len(log.launches) - len(known)

    def close(self) -> None:
        self._reserve.close()
