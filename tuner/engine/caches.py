"""What launches keep under vLLM's cache folder, in `spectune/`, and when it is removed.

A launch holds a shared lock in each folder that it uses, and a folder is removed only under an exclusive one.
The lock file's time is that of the last use. Its text is the folder's size, once that has been measured.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

MOST_BYTES = 20 << 30
MOST_IDLE_S = 7 * 24 * 3600
#: Begins the key of a launch that is never made again.
SINGLE_USE = "sweep:"
_LOCK, _RETIRED = "spectune.lock", "spectune.retired"
_OURS = re.compile(r"common|(once-|gone-)?[0-9a-f]{16}")


class Caches:
    def __init__(self, env: Mapping[str, str]) -> None:
        default = Path(env.get("XDG_CACHE_HOME", "~/.cache")) / "vllm"
        self._vllm = Path(os.path.expanduser(env.get("VLLM_CACHE_ROOT", default))).absolute()  # noqa: PTH111
        self._root = self._vllm / "spectune"
        self._held = contextlib.ExitStack()

    def hold_common(self) -> Path | None:
        """The folder for what all launches share. A launch can do without it."""
        with contextlib.suppress(OSError):
            return self._hold(self._root / "common")
        return None

    def hold_own(self, key: str) -> Path:
        """A `VLLM_CACHE_ROOT` whose compiled graphs are this key's alone."""
        own = self._hold(self._folder_of(key))
        (own / _RETIRED).unlink(missing_ok=True)
        # The rest of the cache is safe to share, and `modelinfos` alone saves seconds of every launch.
        (self._vllm / "modelinfos").mkdir(exist_ok=True)
        for entry in self._vllm.iterdir():
            if entry.name not in ("spectune", "torch_compile_cache"):
                with contextlib.suppress(FileExistsError):
                    (own / entry.name).symlink_to(entry)
        return own

    def _folder_of(self, key: str) -> Path:
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return self._root / (f"once-{digest}" if key.startswith(SINGLE_USE) else digest)

    def _hold(self, folder: Path) -> Path:
        while True:
            folder.mkdir(parents=True, exist_ok=True)
            # The folder can be removed until the lock is ours.
            with contextlib.suppress(FileNotFoundError):
                lock = self._held.enter_context(_opened(folder / _LOCK))
                _share(lock)
                if os.path.samestat(os.fstat(lock), (folder / _LOCK).stat()):
                    os.ftruncate(lock, 0)
                    os.utime(lock)
                    return folder

    def release(self) -> None:
        """Call once the server has gone. Each trial keeps the bounds, since a Ray node has its own disk."""
        self._held.close()
        idle = []
        for folder in self._folders():
            with contextlib.suppress(OSError), _alone_in(folder) as lock:
                used = os.fstat(lock).st_mtime
                if folder.name.startswith(("once-", "gone-")) or time.time() - used > MOST_IDLE_S:
                    _remove(folder)
                else:
                    idle.append((folder.name == "common", used, _size(folder, lock), folder))
        excess = sum(size for _, _, size, _ in idle) - MOST_BYTES
        for _, used, size, folder in sorted(idle):
            if excess <= 0:
                break
            with contextlib.suppress(OSError), _alone_in(folder) as lock:
                if os.fstat(lock).st_mtime == used:
                    _remove(folder)
                    excess -= size

    def retire(self, keys: Iterable[str]) -> None:
        """Mark caches that a study has no more use for. A launch that uses one takes the mark off."""
        for folder in set(map(self._folder_of, keys)) & set(self._folders()):
            with contextlib.suppress(OSError):
                (folder / _RETIRED).touch()

    @contextlib.contextmanager
    def for_study(self) -> Iterator[None]:
        """Studies can have candidates in common, so the last one to end removes what all have retired."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                self._root.mkdir(parents=True, exist_ok=True)
                stack.callback(self._remove_retired)
                _share(stack.enter_context(_opened(self._root / _LOCK)))
            yield

    def _remove_retired(self) -> None:
        with contextlib.suppress(OSError), _alone_in(self._root):
            for folder in self._folders():
                if (folder / _RETIRED).exists():
                    with contextlib.suppress(OSError), _alone_in(folder):
                        _remove(folder)

    def _folders(self) -> list[Path]:
        with contextlib.suppress(OSError):
            return [p for p in self._root.iterdir() if _OURS.fullmatch(p.name) and not p.is_symlink()]
        return []


@contextlib.contextmanager
def _opened(lock: Path) -> Iterator[int]:
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _share(lock: int) -> None:
    # Where locks are not supported, nobody can get one to remove the folder either.
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_SH)


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[int]:
    """Raises `OSError` if the folder is in use."""
    with _opened(folder / _LOCK) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(lock), (folder / _LOCK).stat()):
            raise FileNotFoundError(folder)
        yield lock


def _size(folder: Path, lock: int) -> int:
    if (known := os.pread(lock, 32, 0)).isdigit():
        return int(known)
    used = os.fstat(lock)
    size = sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)
    # A full disk is no reason to leave the folder out of the count.
    with contextlib.suppress(OSError):
        os.pwrite(lock, str(size).encode(), 0)
    os.utime(lock, ns=(used.st_atime_ns, used.st_mtime_ns))
    return size


def _remove(folder: Path) -> None:
    # Renamed first, so that no launch finds half a cache.
    shutil.rmtree(folder.rename(folder.with_name(f"gone-{secrets.token_hex(8)}")), ignore_errors=True)
