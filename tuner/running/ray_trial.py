"""The same trial, on a Ray node."""

import math
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil
import ray

from spectune.core.causes import Cause
from spectune.core.measurement import Failure, Measurement
from spectune.engine.failure_kinds import shortage_in
from spectune.engine.gpus import choose_groups, list_gpus
from spectune.engine.own_trouble import naming, own_failure
from spectune.engine.server import ServerSpec
from spectune.errors import InputError
from spectune.planning.deployment import read_deployment
from spectune.planning.ray_site import on_node
from spectune.planning.site import Place
from spectune.running.places import placed
from spectune.trial.isolated import TrialProcess
from spectune.trial.run import TrialSpec

_USUAL_WAIT_S = 10


def _adopt_node(server: ServerSpec) -> ServerSpec:
    """Takes the node's secrets, and removes from this worker's environment what no export would have."""
    node = read_deployment("", ())
    for name in node.env:
        del os.environ[name]
    # Ray sets this to the task's one CPU, unless the worker was started with it. vLLM would obey.
    if "OMP_NUM_THREADS" not in psutil.Process().environ():
        os.environ.pop("OMP_NUM_THREADS", None)
    return replace(
        server,
        needs_api_key=server.needs_api_key or "VLLM_API_KEY" in node.secret_variables,
        secrets=(*server.secrets, *node.secret_values),
    )


def _run_on_node(place: Place, spec: TrialSpec, sent_at: float) -> Iterator[tuple[str | Measurement, bytes]]:
    """Each event goes back with the whole of the bounded log, so a lost node still leaves one."""
    queued_s = max(0.0, time.time() - sent_at)
    spec = replace(spec, server=_adopt_node(spec.server), seconds_left=spec.seconds_left - queued_s)
    # Ray has set the visibility variables, so the GPUs listed are the ones that it assigned.
    gpus = choose_groups(list_gpus(), None, len(place.gpus))[0] if place.gpus else ()
    # A file with no name, because a worker that is cancelled is killed and could not remove one.
    with tempfile.TemporaryFile() as log:
        path = Path(f"/dev/fd/{log.fileno()}")
        for event in TrialProcess(placed(spec, place.command, gpus), path, [log.fileno()]).events():
            yield event, path.read_bytes()


class RayTrial:
    def __init__(self, place: Place, spec: TrialSpec, log: Path) -> None:
        assert place.ray_node
        self._log = log
        task = on_node(_run_on_node, place.ray_node, len(place.gpus), num_returns="streaming")
        self._events = task.remote(place, spec, time.time())
        self._deadline = time.monotonic() + spec.seconds_left

    def _begins_within(self, seconds: float) -> bool:
        seconds = max(0.0, min(seconds, self._deadline - time.monotonic()))
        ready, _ = ray.wait([self._events], timeout=seconds if math.isfinite(seconds) else None)
        return bool(ready)

    def events(self) -> Iterator[str | Measurement]:
        try:
            if not self._begins_within(_USUAL_WAIT_S):
                yield "waiting for Ray to free the GPUs"
                if not self._begins_within(math.inf):
                    self.abandon()
                    yield Measurement(failure=Failure(Cause.OUT_OF_TIME, "the budget ran out in Ray's queue"))
                    return
            for reference in self._events:
                event, logged = ray.get(reference)
                try:
                    with naming(self._log):
                        self._log.write_bytes(logged)
                except OSError as error:
                    # Once the server is stopping, the measurement is made and worth more than its log.
                    if isinstance(event, str) and event != "stop":
                        self.abandon()
                        yield Measurement(failure=own_failure(error))
                        return
                yield event
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            detail = str(cause) if isinstance(cause, InputError) else type(cause or error).__name__
            failure = Failure(Cause.NODE_LOST, detail)
            if isinstance(cause, OSError) and (shortage := shortage_in(f"{cause} on a Ray node")):
                failure = shortage
            yield Measurement(failure=failure)

    def abandon(self) -> None:
        # The trial's process sees its parent go, and stops the server.
        ray.cancel(self._events, force=True)
