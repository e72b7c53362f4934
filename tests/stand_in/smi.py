"""Stand-ins for `amd-smi` and `nvidia-smi`, written from their source and published output.

    machine = Machine([FakeGpu(), FakeGpu(used_mib=150_000)])
    monkeypatch.setenv("PATH", machine.install(tmp_path / "bin"))

The tool reads its machine from a JSON file at each call, so installing again changes what it reports.
"""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class FakeGpu:
    name: str = "AMD Instinct MI300X"
    #: A gfx target for amd-smi, and a compute capability such as "9.0" for nvidia-smi.
    architecture: str = "gfx942"
    #: None when the tool has no memory figures.
    total_mib: int | None = 196_592
    used_mib: int = 283
    #: amd-smi only. The default is the GPU's index.
    hip_id: int | str | None = None
    render_node: str = "N/A"
    product_name: str = "N/A"


H100 = FakeGpu("NVIDIA H100 80GB HBM3", "9.0", 81_559, 480)


@dataclass(frozen=True)
class Machine:
    gpus: Sequence[FakeGpu] = (FakeGpu(),)
    tool: str = "amd-smi"
    #: Whether amd-smi wraps its lists in `gpu_data`, as it does from version 26.
    wraps_lists: bool = True
    #: Printed before the report, on standard output.
    warning: str = ""
    #: When set, the tool prints this and fails.
    error: str = ""

    def install(self, folder: Path) -> str:
        """Puts the tool into `folder`, and returns a PATH that finds it first."""
        folder.mkdir(exist_ok=True)
        draft = folder / f"{self.tool}.new"
        draft.write_text(json.dumps(asdict(self)))
        state = draft.replace(draft.with_suffix(".json"))
        script = folder / self.tool
        if not script.exists():
            command = shlex.join([sys.executable, "-IS", __file__, str(state)])
            script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            script.chmod(0o755)
        return f"{folder}{os.pathsep}{os.environ['PATH']}"


def uuid(index: int) -> str:
    return f"GPU-{index:02x}8287300da37c72"


def _amd_report(machine: Machine, arguments: list[str]) -> str:
    sections = {"list -e": _amd_list, "static --asic --board": _amd_static, "metric --mem-usage": _amd_memory}
    section = sections[" ".join(arguments).removesuffix(" --json")]
    entries = [{"gpu": index, **section(index, gpu)} for index, gpu in enumerate(machine.gpus)]
    wrapped = machine.wraps_lists and section is not _amd_list
    return json.dumps({"gpu_data": entries} if wrapped else entries, indent=4)


def _amd_list(index: int, gpu: FakeGpu) -> dict[str, Any]:
    return {
        "bdf": f"0000:{5 + 16 * index:02x}:00.0",
        "render": gpu.render_node,
        "hip_id": index if gpu.hip_id is None else gpu.hip_id,
        "hip_uuid": uuid(index),
    }


def _amd_static(_: int, gpu: FakeGpu) -> dict[str, Any]:
    return {
        "asic": {"market_name": gpu.name, "vendor_id": "0x1002", "target_graphics_version": gpu.architecture},
        "board": {"product_name": gpu.product_name},
    }


def _amd_memory(_: int, gpu: FakeGpu) -> dict[str, Any]:
    keys = ("total_vram", "used_vram", "free_vram")
    if gpu.total_mib is None:
        return {"mem_usage": dict.fromkeys(keys, "N/A")}
    sizes = (gpu.total_mib, gpu.used_mib, gpu.total_mib - gpu.used_mib)
    return {"mem_usage": {key: {"value": mib, "unit": "MB"} for key, mib in zip(keys, sizes, strict=True)}}


def _nvidia_report(machine: Machine, arguments: list[str]) -> str:
    fields = arguments[0].removeprefix("--query-gpu=").split(",")
    rows = [
        {
            "index": index,
            "uuid": uuid(index),
            "name": gpu.name,
            "compute_cap": gpu.architecture,
            "memory.total": gpu.total_mib or "[N/A]",
            "memory.free": gpu.total_mib - gpu.used_mib if gpu.total_mib else "[N/A]",
        }
        for index, gpu in enumerate(machine.gpus)
    ]
    return "\n".join(", ".join(str(row[field]) for field in fields) for row in rows)


def main(state: str, *arguments: str) -> None:
    fields = json.loads(Path(state).read_text())
    machine = Machine(**{**fields, "gpus": [FakeGpu(**gpu) for gpu in fields["gpus"]]})
    if machine.error:
        sys.exit(machine.error)
    if machine.warning:
        print(machine.warning)
    print((_amd_report if machine.tool == "amd-smi" else _nvidia_report)(machine, list(arguments)))


if __name__ == "__main__":
    main(*sys.argv[1:])
