"""Where trials run: the vLLM and hardware found, divided into places that each take one server."""

import os
from dataclasses import dataclass

from spectune.core.machine import Machine
from spectune.engine.gpus import choose_groups, cpu_name, list_gpus
from spectune.engine.smi import Gpu
from spectune.engine.vllm_command import find_vllm
from spectune.errors import InputError


@dataclass(frozen=True)
class Place:
    command: tuple[str, ...]
    gpus: tuple[Gpu, ...] = ()
    ray_node: str | None = None


@dataclass(frozen=True)
class Site:
    machine: Machine
    places: tuple[Place, ...]
    notes: tuple[str, ...] = ()
    triton_on_cpu: bool | None = None


def survey(vllm_command: str, gpu_selection: str | None, gpus_per_server: int) -> Site:
    """Look at the machine that this runs on."""
    vllm = find_vllm(vllm_command)
    if vllm.platform == "cpu" and gpu_selection:
        raise InputError(
            f"--gpus was given, but vLLM {vllm.version} is a CPU build. Name another with --vllm."
        )
    gpus = [] if vllm.platform == "cpu" else list_gpus()
    if vllm.platform in ("rocm", "cuda") and not any(gpu.platform == vllm.platform for gpu in gpus):
        raise InputError(
            f"vLLM {vllm.version} is a {vllm.platform} build, but no such GPU is visible. "
            "Check the driver, the container's devices and the *_VISIBLE_DEVICES variables."
        )
    groups = choose_groups(gpus, gpu_selection, gpus_per_server)
    gpu = next(iter(groups[0]), None)
    machine = Machine(
        platform=gpu.platform if gpu else "cpu",
        device=gpu.name if gpu else cpu_name(),
        architecture=gpu.architecture if gpu else None,
        gpus_per_server=len(groups[0]),
        vllm_version=vllm.version,
    )
    # Kubernetes sets this for a Service named vllm, and vLLM then refuses to start.
    unset = ("env", "-u", "VLLM_PORT") if "://" in os.environ.get("VLLM_PORT", "") else ()
    places = tuple(Place((*unset, *vllm.command), group) for group in groups)
    return Site(machine, places, triton_on_cpu=vllm.triton_on_cpu)
