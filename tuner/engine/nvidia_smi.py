"""NVIDIA GPUs, as `nvidia-smi` reports them."""

import os
import re
from pathlib import Path

from spectune.engine.smi import Gpu, run_tool, tool_error, visible_positions
from spectune.errors import InputError

TOOL = "nvidia-smi"
DRIVER = Path("/dev/nvidiactl")

_QUERY = (
    TOOL,
    "--query-gpu=index,uuid,compute_cap,memory.total,memory.free,name",
    "--format=csv,noheader,nounits",
)
_ROW = re.compile(r"^(\d+), ([^,]+), ([^,]+), ([^,]+), ([^,]+), (.+)$", re.MULTILINE)


def visible_gpus() -> list[Gpu]:
    by_uuid = _query()
    gpus = list(by_uuid.values())
    positions = visible_positions("CUDA_VISIBLE_DEVICES", list(by_uuid))
    if (
        0 < len(positions) < len(gpus)
        and len({gpu.name for gpu in gpus}) > 1
        and not os.environ["CUDA_VISIBLE_DEVICES"].strip().upper().startswith("GPU-")
        and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    ):
        raise InputError(
            "This machine has GPUs of several types, which CUDA and nvidia-smi may number differently, so "
            "CUDA_VISIBLE_DEVICES is ambiguous. Set CUDA_DEVICE_ORDER=PCI_BUS_ID to use nvidia-smi's numbers."
        )
    return [gpus[position] for position in positions]


def free_mib() -> dict[int, int]:
    return {gpu.index: gpu.free_mib for gpu in _query().values()}


def _query() -> dict[str, Gpu]:
    """Every GPU by its UUID, in the order of the PCI bus."""
    output = run_tool(*_QUERY)
    rows = _ROW.findall(output)
    if not rows:
        raise tool_error(_QUERY, f"it printed {output.strip()[:200]!r}, not a list of GPUs")
    return {
        uuid: Gpu(
            index=int(index),
            platform="cuda",
            name=name.strip(),
            architecture=f"sm_{capability.replace('.', '')}",
            total_mib=int(total) if total.isdigit() else 0,
            free_mib=int(free) if free.isdigit() else 0,
            ordinal=position,
        )
        for position, (index, uuid, capability, total, free, name) in enumerate(rows)
    }
