"""Replacing the exports, so that a full disk or a kill never leaves a serve.sh that was not measured."""

import shutil
from pathlib import Path

from spectune.output.export import export, write_exports
from spectune.output.files import write_atomically
from spectune.output.result import Result

_READY = ".answer"
#: A serve.sh that reads no vllm.yaml. It stands in while that file is replaced.
_BRIDGE = "bridge.sh"


def replace_answer(result: Result, folder: Path, *, with_record: bool = True) -> None:
    """Every file is written in full before the first one is replaced."""
    partial = folder / f"{_READY}.partial"
    partial.mkdir(exist_ok=True)
    try:
        write_exports(result, partial)
        write_atomically(partial / _BRIDGE, export(result, "shell"), executable=True)
        if with_record:
            write_atomically(partial / "result.json", result.model_dump_json(indent=2) + "\n")
        partial.rename(folder / _READY)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    """Also takes up where a killed run stopped."""
    ready = folder / _READY
    if not ready.is_dir():
        return
    last = ("serve.sh", "result.json")
    for path in sorted(ready.iterdir(), key=lambda path: (path.name != _BRIDGE, path.name in last)):
        path.replace(folder / ("serve.sh" if path.name == _BRIDGE else path.name))
    ready.rmdir()
