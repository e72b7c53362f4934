"""The files that the dashboard shows beside each trial.

`optuna.artifacts.upload_artifact` refuses a finished trial. The dashboard also looks for a trial's files
among the study's attributes, which can always be written.
"""

import errno
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spectune.output.files import write_atomically

LOG = "server.log"
CONFIG = "vllm.yaml"
_PREFIX = "dashboard:artifacts:"
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class Artifacts:
    """Writes the files, and gathers in `changes` the study's attributes that list them."""

    def __init__(self, folder: Path, study_name: str, attributes: Mapping[str, Any]) -> None:
        self._store = folder / "artifacts"
        self._store.mkdir(0o700, exist_ok=True)
        self._study_name = study_name
        self._ids: dict[tuple[int, str], str] = {}
        self._replaced: set[str] = set()
        self.changes: dict[str, str | None] = {}
        for key, value in attributes.items():
            record = json.loads(value) if key.startswith(_PREFIX) else None
            if record and record["filename"] in (LOG, CONFIG):
                slot = (int(key.split(":")[2]), record["filename"])
                self._remove(*slot)
                self._ids[slot] = record["artifact_id"]
                if not (self._store / record["artifact_id"]).is_file():
                    self._remove(*slot)

    def set_config(self, trial_id: int, text: str | None) -> None:
        new = None if text is None else self._id(trial_id, CONFIG, text)
        if new != self._ids.get((trial_id, CONFIG)):
            self._remove(trial_id, CONFIG)
            if new and text:
                write_atomically(self._store / new, text)
                self._add(trial_id, CONFIG, new)

    def attach_log(self, trial_id: int, log: Path) -> None:
        """As a link, which also takes the place of the copy that spectune 0.1.0 made."""
        known = self._ids.get((trial_id, LOG))
        link = self._store / str(uuid.UUID(known or self._id(trial_id, LOG, log.name)))
        if (known and link.is_symlink()) or not log.is_file():
            return
        link.unlink(missing_ok=True)
        try:
            link.symlink_to(os.path.relpath(log.resolve(), self._store.resolve()))
        except OSError as error:
            # On a file system without links the log is in logs/ alone.
            if error.errno not in _NO_LINKS:
                raise
        else:
            self._add(trial_id, LOG, link.name)

    def drop_log(self, trial_id: int) -> None:
        self._remove(trial_id, LOG)

    def sweep(self) -> None:
        """Once `changes` are stored, delete the files that they no longer list."""
        for artifact_id in self._replaced - set(self._ids.values()):
            (self._store / artifact_id).unlink(missing_ok=True)
        self._replaced.clear()
        self.changes.clear()

    def _id(self, trial_id: int, name: str, content: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self._study_name}/{trial_id}/{name}/{content}"))

    def _add(self, trial_id: int, name: str, artifact_id: str) -> None:
        self._ids[trial_id, name] = artifact_id
        record = {"artifact_id": artifact_id, "filename": name, "mimetype": "text/plain", "encoding": None}
        self.changes[f"{_PREFIX}{trial_id}:{artifact_id}"] = json.dumps(record)

    def _remove(self, trial_id: int, name: str) -> None:
        if artifact_id := self._ids.pop((trial_id, name), None):
            self.changes[f"{_PREFIX}{trial_id}:{artifact_id}"] = None
            # The id comes from a database that others may write to.
            self._replaced.add(str(uuid.UUID(artifact_id)))
