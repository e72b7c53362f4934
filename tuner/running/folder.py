"""Owning a study's folder for the length of a run."""

import contextlib
import fcntl
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from spectune.errors import InputError

_ANSWER_FILES = ("vllm.yaml", "serve.sh", "result.json", "trials.csv", "report.html")
_ORPHAN_WAIT_S = 60


@contextlib.contextmanager
def own_folder(folder: Path) -> Iterator[int]:
    """Yields a descriptor for trials to inherit: while any holds it, a killed run's server may be alive."""
    with contextlib.ExitStack() as stack:
        try:
            (folder / "logs").mkdir(parents=True, exist_ok=True)
            (folder / ".locks").mkdir(exist_ok=True)
            run, servers = (
                stack.enter_context((folder / ".locks" / n).open("w")) for n in ("run", "servers")
            )
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
        if not _try_lock(run):
            raise InputError(
                f"Another spectune is running in {folder}. Wait for it, or choose another --out."
            )
        deadline = time.monotonic() + _ORPHAN_WAIT_S
        while not _try_lock(servers):
            if time.monotonic() > deadline:
                raise InputError(
                    f"A server of an earlier run in {folder} is still stopping. Try again shortly."
                )
            time.sleep(0.1)
        yield servers.fileno()


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def set_answer_aside(folder: Path, next_number: int) -> Path | None:
    """Move an earlier answer to `earlier/`, so that it is neither lost nor taken for this run's."""
    if not (folder / "vllm.yaml").exists():
        return None
    kept = folder / "earlier" / f"before-launch-{next_number}"
    while kept.exists():
        kept = kept.with_name(f"{kept.name}+")
    kept.mkdir(parents=True)
    for name in _ANSWER_FILES:
        with contextlib.suppress(FileNotFoundError):
            shutil.move(folder / name, kept / name)
    return kept
