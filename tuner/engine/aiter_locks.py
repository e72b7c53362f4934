"""The lock files of AITER, which builds ROCm kernels when they are first needed.

A builder creates the lock, keeps it open for minutes, and removes it. Other processes log once that they
wait, and then watch for it to go (aiter/jit/utils/file_baton.py). A killed builder leaves it behind. Newer
AITERs break such a lock, but not one from another host name or with a process id that is in use again.
"""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

_WAITING = re.compile(r"waiting for baton release at (/[^\s\0]*lock(?:_[\w.-]+)?)(?!\S)")
_BUILD = re.compile(r"\b(start|finish) build \[?([^\s\],]+)")
# Also logged while a worker waits.
_STILL_WAITING = re.compile(r"(?i)waiting for|broadcast block|Avg prompt throughput|/health|/metrics")
_LOCK = re.compile(r"/build/(?:lock_\w+|[^/]+/(?:build/)?lock)$|/aiter_configs/[^/]+\.lock$")
_COMPILERS = ("hipcc", "clang", "ninja")


@dataclass
class _Wait:
    #: When a look first found nobody at work on it.
    idle_since: float | None = None
    last_write: float = 0.0
    #: The server has logged something else since.
    moved_on: bool = False


class AiterLocks:
    """Those of one server, which is all that runs below this process."""

    def __init__(self) -> None:
        self._waits: dict[Path, _Wait] = {}
        self._building: set[str] = set()
        #: Locks that this server's processes were seen to hold, and which file each was.
        self._own: dict[Path, tuple[int, int] | None] = {}

    def read(self, line: str) -> None:
        if waiting := _WAITING.search(line):
            self._waits.setdefault(Path(waiting[1]), _Wait()).moved_on = False
            return
        if build := _BUILD.search(line):
            (self._building.add if build[1] == "start" else self._building.discard)(Path(build[2]).name)
        if self._waits and not _STILL_WAITING.search(line):
            for wait in list(self._waits.values()):
                wait.moved_on = True

    @property
    def is_busy(self) -> bool:
        """Whether the server builds a kernel, or waited for one at the last look."""
        return bool(self._building or self._waits)

    def look(self, now: float) -> None:
        self.note_own()
        for lock, wait in list(self._waits.items()):
            # A wrapper can give the server folders that are not here. Then only its log can tell.
            if not os.path.lexists(lock) and (os.path.lexists(lock.parent) or wait.moved_on):
                del self._waits[lock]
                continue
            last_write, wait.last_write = wait.last_write, _last_write(lock)
            is_own = lock.name.removeprefix("lock_") in self._building
            if is_own or 0 < last_write != wait.last_write or _is_worked_on(lock):
                wait.idle_since = None
            elif wait.idle_since is None:
                wait.idle_since = now

    def stale(self, idle_by: float) -> list[Path]:
        """The locks that the server waits for, and that nobody has worked on since that time."""
        waits = list(self._waits.items())
        return [lock for lock, wait in waits if wait.idle_since is not None and wait.idle_since <= idle_by]

    def note_own(self) -> None:
        for path, mode in _open_files(psutil.Process().children(recursive=True)):
            with contextlib.suppress(OSError):
                # Waiters read a lock to see who holds it. An old builder holds it read-only and empty.
                if _LOCK.search(path) and (mode != "r" or Path(path).stat().st_size == 0):
                    self._own[Path(path)] = _identity(Path(path))

    def release_own(self) -> None:
        """Call once the server has gone. A lock that another process has taken since is another file."""
        for lock, identity in self._own.items():
            if identity and _identity(lock) == identity and not _is_open(lock):
                with contextlib.suppress(OSError):
                    lock.unlink()


def _identity(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _open_files(processes: Iterable[psutil.Process]) -> set[tuple[str, str]]:
    """The path and the mode of each."""
    files: set[tuple[str, str]] = set()
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            files.update((file.path, file.mode) for file in process.open_files())
    return files


def _is_open(lock: Path) -> bool:
    return os.path.realpath(lock) in dict(_open_files(psutil.process_iter()))


def _is_worked_on(lock: Path) -> bool:
    # Another user's open files are hidden, but not their compilers.
    commands = (process.info for process in psutil.process_iter(["name", "cmdline"]))
    compilers = (c["cmdline"] or () for c in commands if (c["name"] or "").startswith(_COMPILERS))
    return _is_open(lock) or any("aiter" in word for command in compilers for word in command)


def _last_write(lock: Path) -> float:
    """All that shows of a builder on another host or in another container."""
    folder = lock.parent if lock.name == "lock" else lock.with_name(lock.name.removeprefix("lock_"))
    times = [0.0]
    for path in (lock, *(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)):
        with contextlib.suppress(OSError):
            times.append(path.stat().st_mtime)
    return max(times)
