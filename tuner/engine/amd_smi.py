"""AMD GPUs, as `amd-smi` reports them."""

import json
import os
import re
from pathlib import Path
from typing import Any

from spectune.engine.smi import Gpu, run_tool, tool_error, visible_positions
from spectune.errors import InputError

TOOL = "amd-smi"
DRIVER = Path("/dev/kfd")
RENDER_NODES = Path("/dev/dri")

_NO_HIP_ID = (None, "N/A", 0xFFFFFFFF)
_GENERIC_NAMES = (None, "", "N/A", "AMD Radeon Graphics")


def visible_gpus() -> list[Gpu]:
    listed = _query("list", "-e")
    # HIP numbers the GPUs that it can open from 0, in the driver's order. amd-smi's own index follows
    # another order, and its hip_id has gaps in a container that was given only some of the GPUs.
    usable = sorted(filter(_is_usable, listed.values()), key=lambda entry: entry["hip_id"])
    if listed and not usable:
        raise InputError(
            f"amd-smi lists GPUs, but this process can open none of them in {RENDER_NODES}. Join the render "
            "and video groups, or start the container with --device /dev/kfd --device /dev/dri."
        )
    # ROCr filters first, and HIP numbers what is left.
    usable = [usable[position] for position in visible_positions("ROCR_VISIBLE_DEVICES", _uuids(usable))]
    variable = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    indices = {ordinal: usable[ordinal]["gpu"] for ordinal in visible_positions(variable, _uuids(usable))}
    if not indices:
        return []

    static, memory = _query("static", "--asic", "--board"), _query("metric", "--mem-usage")
    return [
        Gpu(
            index=index,
            platform="rocm",
            name=_name(static.get(index)),
            architecture=_field(static.get(index), "asic", "target_graphics_version") or "N/A",
            total_mib=_mib(memory.get(index), "total_vram"),
            free_mib=_mib(memory.get(index), "free_vram"),
            ordinal=ordinal,
        )
        for ordinal, index in indices.items()
    ]


def free_mib() -> dict[int, int]:
    return {index: _mib(entry, "free_vram") for index, entry in _query("metric", "--mem-usage").items()}


def _query(*arguments: str) -> dict[int, Any]:
    """The tool's entry for each GPU, by index."""
    command = (TOOL, *arguments, "--json")
    output = run_tool(*command)
    # Warnings about permissions come first, on standard output: https://github.com/ROCm/amdsmi/pull/114
    start = re.search(r"^(\[\s*[{\]]|\{)", output, re.MULTILINE)
    try:
        report, _ = json.JSONDecoder().raw_decode(output, start.start() if start else 0)
        # Version 26 began to wrap the list.
        entries = report["gpu_data"] if isinstance(report, dict) else report
        return {entry["gpu"]: entry for entry in entries if "gpu" in entry}
    except (ValueError, KeyError, TypeError):
        raise tool_error(command, f"it printed {output.strip()[:200]!r}, not a list of GPUs") from None


def _is_usable(entry: dict[str, Any]) -> bool:
    node = entry.get("render", "N/A")
    can_open = node == "N/A" or os.access(RENDER_NODES / node, os.R_OK | os.W_OK)
    return can_open and entry.get("hip_id") not in _NO_HIP_ID


def _uuids(entries: list[dict[str, Any]]) -> list[str]:
    return [entry.get("hip_uuid", "") for entry in entries]


def _name(entry: Any) -> str:
    names = (_field(entry, "asic", "market_name"), _field(entry, "board", "product_name"))
    return next((str(name) for name in names if name not in _GENERIC_NAMES), "AMD GPU")


def _mib(entry: Any, key: str) -> int:
    """The tool's "MB" is 2**20 bytes."""
    value = _field(entry, "mem_usage", key, "value")
    return value if isinstance(value, int) else 0


def _field(entry: Any, *keys: str) -> Any:
    """Any level of an entry may be the string "N/A"."""
    for key in keys:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry
