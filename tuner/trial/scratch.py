"""The folder that holds a server's config file and hooks. That of a killed trial is removed by the next."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "spectune-scratch-"
#: Made once the folder is locked. A folder of the user's with the same kind of name lacks it.
_MARK = ".scratch"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), _opened(folder) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.stat(_MARK, dir_fd=descriptor, follow_symlinks=False).st_uid == os.getuid():
                shutil.rmtree(folder)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, _opened(Path(name)) as descriptor:
        # Where locks are not supported, no other trial can get one and remove the folder either.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        Path(name, _MARK).touch()
        yield Path(name)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
