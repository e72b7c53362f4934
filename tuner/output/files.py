"""Writing files so that a reader never sees half of one."""

import contextlib
import os
from pathlib import Path


def write_atomically(path: Path, text: str, *, executable: bool = False) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if executable:
            partial.chmod(0o755)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
