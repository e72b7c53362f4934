"""Owning a study's folder for the length of a run, and looking after the answer that is in it."""

import contextlib
import errno
import fcntl
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from spectune.core.causes import CAUSES, Blame, Cause
from spectune.errors import InputError
from spectune.output import verdict
from spectune.output.result import Result, TrialResult, read_result
from spectune.running.handover import finish_replacing

_EXPORTS = ("vllm.yaml", "serve.sh")
_RECORDS = ("result.json", "trials.csv", "report.html")
_ORPHAN_WAIT_S = 60
_UUID = "-".join("[0-9a-f]" * digits for digits in (8, 4, 4, 4, 12))
#: The folders that can hold a log, and the names that spectune gives its files there.
_PRIVATE = {"logs": "[0-9][0-9][0-9]*-*.log", "artifacts": _UUID}
_HALF_WRITTEN = (".*.[0-9]*.partial", "artifacts/.*.partial", ".answer.partial", "earlier/.partial")


@contextlib.contextmanager
def own_folder(folder: Path) -> Iterator[int]:
    """Yields a descriptor for trials to inherit: while any holds it, a killed run's server may be alive."""
    with contextlib.ExitStack() as stack:
        try:
            (folder / "logs").mkdir(0o700, parents=True, exist_ok=True)
            _make_logs_private(folder)
            (folder / ".locks").mkdir(exist_ok=True)
            run, servers = (
                stack.enter_context((folder / ".locks" / n).open("w")) for n in ("run", "servers")
            )
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE):
                raise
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
        _clear_up(folder)
        _refuse_emptied_database(folder)
        yield servers.fileno()


def _make_logs_private(folder: Path) -> None:
    """Logs can quote a reply, and spectune 0.1.0 left them to the umask."""
    for name, files in _PRIVATE.items():
        if (folder / name).is_dir():
            (folder / name).chmod(0o700)
            for path in (folder / name).glob(files):
                if not path.is_symlink():
                    path.chmod(0o600)


def _clear_up(folder: Path) -> None:
    """After a run that was killed."""
    for path in [path for pattern in _HALF_WRITTEN for path in folder.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    finish_replacing(folder)


def _refuse_emptied_database(folder: Path) -> None:
    """SQLite would take it for a new one, and every launch would be made again without a word."""
    database = folder / "study.db"
    if database.is_file() and database.stat().st_size <= 1 and (folder / "result.json").exists():
        raise InputError(
            f"The database is damaged ({database} is empty). Restore it from a copy, or delete it to measure "
            "afresh. Then run the same command again."
        )


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def set_answer_aside(folder: Path, next_number: int) -> Path | None:
    """Copy the answer to `earlier/`, and return the copy. None if there is no answer, or it has a copy.

    The exports stay in place, so that a run which is interrupted or settles nothing costs the user none.
    """
    if not (folder / "vllm.yaml").exists() or _copy_of_exports(folder):
        return None
    kept = folder / "earlier" / f"before-launch-{next_number}"
    while kept.exists():
        kept = kept.with_name(f"{kept.name}+")
    records = _records_of_exports(folder)
    partial = folder / "earlier" / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        for path in [*(folder / name for name in _EXPORTS), *(records / name for name in _RECORDS)]:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(path, partial)
        return partial.rename(kept)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def confirmed_export(folder: Path, result: Result) -> Path | None:
    """The copy of the exports in place, if they are confirmed and an inconclusive `result` spares them."""
    kept = spared_export(folder, result)
    earlier = _read(kept) if kept else None
    return kept if earlier and earlier.confirmed else None


def spared_export(folder: Path, result: Result) -> Path | None:
    """The same, confirmed or not."""
    kept = _copy_of_exports(folder) if result.outcome == "inconclusive" else None
    earlier = _read(kept) if kept else None
    return kept if earlier and not _faults(earlier, result) else None


def withdraw_unsound_export(folder: Path, result: Result) -> bool:
    """Remove the exports if `result` rejects their config. `earlier/` keeps a copy."""
    if not (verdict.unusable_trials(result) and (folder / "vllm.yaml").exists()):
        return False
    earlier = _read(_records_of_exports(folder))
    if earlier is None or not any(launch.status == "rejected" for launch in _faults(earlier, result)):
        return False
    set_answer_aside(folder, max(launch.number for launch in verdict.launches(result)) + 1)
    for name in reversed(_EXPORTS):
        (folder / name).unlink(missing_ok=True)
    return True


def _copies(folder: Path) -> list[Path]:
    """The latest first."""
    copies = (folder / "earlier").glob("before-launch-*")
    return sorted(copies, key=lambda copy: (copy.stat().st_mtime_ns, copy.name), reverse=True)


def _exports(folder: Path) -> list[bytes | None]:
    return [(folder / name).read_bytes() if (folder / name).is_file() else None for name in _EXPORTS]


def _copy_of_exports(folder: Path) -> Path | None:
    in_place = _exports(folder)
    return next((copy for copy in _copies(folder) if _exports(copy) == in_place), None)


def _records_of_exports(folder: Path) -> Path:
    """Where the result.json is that the exports in place were made from."""
    if copy := _copy_of_exports(folder):
        return copy
    latest = _read(folder)
    if latest and (latest.kept_export or not latest.finished):
        # That run wrote no exports, so these are an earlier run's, which the user has edited since.
        return next(iter(_copies(folder)), folder)
    return folder


def _read(folder: Path) -> Result | None:
    try:
        return read_result(folder)
    except InputError:
        return None


def _faults(earlier: Result, result: Result) -> list[TrialResult]:
    """The launches of `result` that count against the earlier answer's speculative config."""
    answer = verdict.answer(earlier)
    if answer is None or answer.speculative_config is None or earlier.model != result.model:
        return []
    return [launch for launch in verdict.unusable_trials(result) if _counts_against(launch, answer)]


def _counts_against(launch: TrialResult, answer: TrialResult) -> bool:
    blame = CAUSES[Cause(launch.cause)].blame if launch.cause and launch.cause in CAUSES else Blame.LENGTH
    if launch.speculative_config == answer.speculative_config:
        return blame.is_candidates
    return blame is Blame.OUTPUT and launch.drafter == answer.drafter
