"""Finding GPUs, dividing them into groups, and handing a group to a server."""

import os
import platform
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from spectune.engine import amd_smi, nvidia_smi
from spectune.engine.smi import Gpu, ToolError
from spectune.errors import InputError
from spectune.search_spaces.values import parse_ranges

__all__ = ["Gpu", "choose_groups", "cpu_name", "list_gpus", "visibility_env", "wait_for_memory"]

#: Above what the driver and a display take on an idle GPU.
_BUSY_MIB = 2048
_RELEASE_SLACK_MIB = 256
_POLL_S = 0.25
_VISIBILITY_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def list_gpus() -> list[Gpu]:
    """The GPUs that this process may use. Where both makers have some, those with more memory."""
    found: list[list[Gpu]] = []
    errors: list[InputError] = []
    for smi in (amd_smi, nvidia_smi):
        if smi.DRIVER.exists() or shutil.which(smi.TOOL):
            try:
                found.append(smi.visible_gpus())
            except InputError as error:
                # Images ship the tool, which fails on a machine that has no such GPU.
                if smi.DRIVER.exists() or not isinstance(error, ToolError):
                    errors.append(error)
    if errors and not any(found):
        raise InputError("\n".join(map(str, errors)))
    gpus = max(found, key=lambda gpus: (sum(gpu.total_mib for gpu in gpus), len(gpus)), default=[])
    return sorted(gpus, key=lambda gpu: gpu.index)


def choose_groups(gpus: Sequence[Gpu], selection: str | None, group_size: int) -> list[tuple[Gpu, ...]]:
    """Disjoint groups of like GPUs, one for each server that can run at a time.

    With no GPUs and no selection there is one empty group, which stands for the CPU.
    """
    if selection is not None:
        chosen = _named_gpus(gpus, selection, group_size)
    elif gpus:
        chosen = _free_gpus(gpus, group_size)
    else:
        return [()]
    starts = range(0, len(chosen) - group_size + 1, group_size)
    return [tuple(chosen[start : start + group_size]) for start in starts]


def visibility_env(group: Sequence[Gpu]) -> dict[str, str]:
    """Variables to lay over this process's own, so that a server sees just this group."""
    if not group:
        return {}
    ordinals = ",".join(str(gpu.ordinal) for gpu in group)
    if group[0].platform == "rocm":
        # vLLM refuses to start when these two differ. Both count within ROCR_VISIBLE_DEVICES, which stays.
        return {"HIP_VISIBLE_DEVICES": ordinals, "CUDA_VISIBLE_DEVICES": ordinals}
    return {"CUDA_VISIBLE_DEVICES": ordinals, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def wait_for_memory(group: Sequence[Gpu], timeout_s: float) -> bool:
    """Whether, in time, each GPU has about as much free memory as it was listed with."""
    if not group:
        return True
    read_free_mib = amd_smi.free_mib if group[0].platform == "rocm" else nvidia_smi.free_mib
    deadline = time.monotonic() + timeout_s
    while True:
        # A driver that is recovering from a crashed server can fail a query.
        with suppress(InputError):
            free = read_free_mib()
            if all(free.get(gpu.index, 0) >= gpu.free_mib - _RELEASE_SLACK_MIB for gpu in group):
                return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(found[1].split())
    return platform.machine()


def _named_gpus(gpus: Sequence[Gpu], selection: str, group_size: int) -> list[Gpu]:
    indices = parse_ranges(selection)
    if indices is None:
        raise InputError(
            f"Cannot read --gpus {selection!r}. Give GPU numbers and rising ranges, such as 0-3,6."
        )
    by_index = {gpu.index: gpu for gpu in gpus}
    if missing := [index for index in indices if index not in by_index]:
        raise InputError(f"--gpus names GPU {missing[0]}, which was not found. {_visibility(gpus)}")
    named = [by_index[index] for index in indices]
    if busy := [gpu for gpu in named if _is_busy(gpu)]:
        raise InputError(
            f"--gpus names GPUs that are busy: {_usage(busy)}. Stop what runs there, or name other GPUs."
        )
    if len(kinds := _by_kind(named)) > 1:
        raise InputError(
            f"--gpus names GPUs of different types, whose speeds cannot be compared: {_kinds(kinds)}. "
            "Name GPUs of one type."
        )
    if len(named) % group_size:
        raise InputError(
            f"A server needs {_count(group_size)}, and --gpus names {len(named)}. "
            f"Name a multiple of {group_size}, or change --tensor-parallel-size."
        )
    return named


def _free_gpus(gpus: Sequence[Gpu], group_size: int) -> list[Gpu]:
    busy = [gpu for gpu in gpus if _is_busy(gpu)]
    if len(busy) == len(gpus):
        raise InputError(f"Every visible GPU is busy: {_usage(busy)}. Stop what runs there and try again.")
    # Falling back from busy accelerators to an idle display adapter would tune for the wrong hardware.
    like = max(_by_kind(gpus), key=lambda kind: (len(kind) >= group_size, kind[0].total_mib, len(kind)))
    if len(like) < group_size:
        raise InputError(
            f"A server needs {_count(group_size)} of one type. {_visibility(gpus)} "
            "Lower --tensor-parallel-size, or make more GPUs visible."
        )
    free = [gpu for gpu in like if gpu not in busy]
    if len(free) < group_size:
        raise InputError(
            f"A server needs {_count(group_size)}, and too many are busy: {_usage(busy)}. "
            "Stop what runs there, name other GPUs with --gpus, or lower --tensor-parallel-size."
        )
    return free


def _is_busy(gpu: Gpu) -> bool:
    return gpu.used_mib > _BUSY_MIB


def _by_kind(gpus: Iterable[Gpu]) -> list[list[Gpu]]:
    kinds: dict[tuple[str, str, int], list[Gpu]] = {}
    for gpu in gpus:
        kinds.setdefault((gpu.name, gpu.architecture, round(gpu.total_mib / 1024)), []).append(gpu)
    return list(kinds.values())


def _visibility(gpus: Sequence[Gpu]) -> str:
    limits = " and ".join(
        f"{name}={os.environ[name]}" for name in _VISIBILITY_VARIABLES if name in os.environ
    )
    return f"Visible GPUs{f' under {limits}' if limits else ''}: {_kinds(_by_kind(gpus)) or 'none'}."


def _kinds(kinds: list[list[Gpu]]) -> str:
    return "; ".join(f"{','.join(str(gpu.index) for gpu in kind)} ({kind[0].name})" for kind in kinds)


def _usage(gpus: Iterable[Gpu]) -> str:
    return ", ".join(
        f"GPU {gpu.index} has {gpu.used_mib / 1024:.1f} of {gpu.total_mib / 1024:.0f} GiB in use"
        for gpu in gpus
    )


def _count(gpus: int) -> str:
    return f"{gpus} GPU{'' if gpus == 1 else 's'}"
