"""Errors of the machine and of spectune itself, as failures that are held against no candidate."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from spectune.core.causes import Cause
from spectune.core.measurement import Failure
from spectune.engine.failure_kinds import shortage_in


def own_failure(error: BaseException) -> Failure:
    if isinstance(error, OSError) and error.strerror:
        detail = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        return shortage_in(detail) or Failure(Cause.MACHINE_ERROR, detail)
    # Its message is left out, because it can quote a reply.
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return Failure(Cause.OWN_ERROR, f"{type(error).__name__}{place}")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """The error of a write does not say to which file, and so not which disk is full."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
