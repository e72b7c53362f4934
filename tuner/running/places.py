"""Starting a trial in its place: here on a group of GPUs, or on a Ray node."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from spectune.core.measurement import Measurement
from spectune.engine.gpus import visibility_env
from spectune.engine.smi import Gpu
from spectune.planning.site import Place
from spectune.trial.isolated import TrialProcess
from spectune.trial.run import TrialSpec


class RunningTrial(Protocol):
    def events(self) -> Iterator[str | Measurement]:
        """Each phase as it begins, then the measurement."""

    def abandon(self) -> None: ...


def gpu_indices(place: Place) -> str:
    return ",".join(str(gpu.index) for gpu in place.gpus)


def name_places(places: Sequence[Place]) -> dict[str, Place]:
    named = {}
    for position, place in enumerate(places):
        # Ray assigns GPUs anew to each trial, so those of the place are only alike.
        if place.ray_node:
            named[f"Place {position} on Ray node {place.ray_node[:8]}"] = place
        else:
            named[f"GPU {gpu_indices(place)}" if place.gpus else ""] = place
    return named


def placed(spec: TrialSpec, command: tuple[str, ...], gpus: Sequence[Gpu]) -> TrialSpec:
    server = replace(spec.server, command=command, env={**spec.server.env, **visibility_env(gpus)})
    return replace(spec, server=server, gpus=tuple(gpus))


def start_trial(place: Place, spec: TrialSpec, log: Path, folder_lock: int) -> RunningTrial:
    if place.ray_node is None:
        return TrialProcess(placed(spec, place.command, place.gpus), log, [folder_lock])
    from spectune.running.ray_trial import RayTrial

    return RayTrial(place, spec, log)
