"""Putting `standby` into a server, and keeping what it learns for the next launch."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from spectune.engine import standby
from spectune.engine.own_trouble import naming
from spectune.search_spaces.secrets import secrets_in_environment

#: Set to anything, it leaves the server's Python as it is.
_OFF_SWITCH = "SPECTUNE_PLAIN_LAUNCH"
#: vLLM makes this folder anew for each server.
_NEVER_THE_SAME = "PROMETHEUS_MULTIPROC_DIR"


class HeadStart:
    def __init__(self, scratch: Path, records: Path | None, likenesses: Sequence[object]) -> None:
        """`likenesses` describe the launch, the closest first. An earlier launch is found by them."""
        self._folder = scratch / "python"
        digests = (hashlib.sha256(json.dumps(each, sort_keys=True).encode()) for each in likenesses)
        self._records = [records / f"{digest.hexdigest()[:16]}.json" for digest in digests] if records else []

    def install(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables to add to the server's."""
        if env.get(_OFF_SWITCH) or os.pathsep in str(self._folder):
            return {}
        with naming(self._folder):
            self._folder.mkdir(exist_ok=True)
            (self._folder / "sitecustomize.py").write_bytes(Path(standby.__file__).read_bytes())
            (self._folder / standby.EXPECTED_NAME).write_text(json.dumps(self._recall()))
        return {"PYTHONPATH": os.pathsep.join(filter(None, [str(self._folder), env.get("PYTHONPATH")]))}

    def _recall(self) -> object:
        for record in self._records:
            with contextlib.suppress(OSError, ValueError), record.open() as file:
                # It can name libraries to load.
                if os.fstat(file.fileno()).st_uid == os.getuid():
                    return json.load(file)
        return None

    def learn(self, private: Sequence[str]) -> None:
        """Call once the server is ready. Changes that hold a secret, or any of `private`, are not kept."""
        with contextlib.suppress(OSError, ValueError):
            (self._folder / standby.EXPECTED_NAME).unlink()
            seen = json.loads((self._folder / standby.SEEN_NAME).read_bytes())
            if seen and not _may_keep(seen["env"], [*private, str(self._folder.parent)]):
                seen = None
            for record in self._records:
                record.parent.mkdir(exist_ok=True)
                descriptor, name = tempfile.mkstemp(dir=record.parent)
                with os.fdopen(descriptor, "w") as file:
                    json.dump(seen, file)
                Path(name).replace(record)


def _may_keep(changes: Mapping[str, str | None], private: Sequence[str]) -> bool:
    env = {name: value for name, value in changes.items() if value}
    is_private = any(text in value for text in private for value in env.values())
    return not (is_private or _NEVER_THE_SAME in env or secrets_in_environment(env))
