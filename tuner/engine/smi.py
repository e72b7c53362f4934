"""What listing GPUs has in common between AMD and NVIDIA."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from spectune.errors import InputError

_TOOL_TIMEOUT_S = 60
#: Ways to hide every GPU on purpose. The last is Slurm's.
_NO_GPUS = ("", "-1", "NoDevFiles")


@dataclass(frozen=True)
class Gpu:
    #: As `amd-smi` or `nvidia-smi` shows it, and as `--gpus` names it.
    index: int
    platform: Literal["rocm", "cuda"]
    name: str
    #: Such as gfx942 or sm_90.
    architecture: str
    #: Both are 0 where the tool reports no memory figures, as for some partitioned GPUs.
    total_mib: int
    free_mib: int
    #: The number that selects it in `HIP_VISIBLE_DEVICES` or `CUDA_VISIBLE_DEVICES`.
    ordinal: int

    @property
    def used_mib(self) -> int:
        return self.total_mib - self.free_mib


class ToolError(InputError):
    """`amd-smi` or `nvidia-smi` gave no usable answer."""


def run_tool(*command: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TOOL_TIMEOUT_S, check=False
        )
    except FileNotFoundError:
        raise ToolError(
            f"This machine has a GPU driver, but {command[0]} is not on PATH. Install it or add it to PATH."
        ) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise tool_error(command, str(error)) from None
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip() or f"exit status {done.returncode}").splitlines()
        raise tool_error(command, lines[-1])
    return done.stdout


def tool_error(command: Sequence[str], cause: str) -> ToolError:
    return ToolError(
        f"Cannot list the GPUs with `{' '.join(command)}`: {cause.strip().rstrip('.')}. "
        "Run that command yourself, and check the driver and your access to its devices."
    )


def visible_positions(variable: str, uuids: Sequence[str]) -> list[int]:
    """Which of these GPUs a visibility variable leaves, in its order.

    Entries are positions or the starts of UUIDs. Like the GPU runtimes, this stops at the first invalid one.
    """
    value = os.environ.get(variable)
    if value is None:
        return list(range(len(uuids)))
    positions: list[int] = []
    for entry in (part.strip().upper() for part in value.split(",")):
        matches = [
            position
            for position, uuid in enumerate(uuids)
            if entry == str(position) or (entry.startswith("GPU-") and uuid.upper().startswith(entry))
        ]
        if len(matches) != 1:
            break
        if matches[0] not in positions:
            positions.append(matches[0])
    if uuids and not positions and value.strip() not in _NO_GPUS:
        raise InputError(
            f"{variable}={value} selects no GPU. It takes GPU UUIDs or numbers, which here go from 0 to "
            f"{len(uuids) - 1}, separated by commas. Correct it or unset it."
        )
    return positions
