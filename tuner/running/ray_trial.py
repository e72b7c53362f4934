"""The same trial, on a Ray node."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import ray

from spectune.errors import InputError
from spectune.planning.gpus import choose_groups, list_gpus
from spectune.planning.ray_site import on_node
from spectune.planning.site import Place
from spectune.running.places import placed
from spectune.trial.isolated import TrialProcess
from spectune.trial.measurement import Failure, Measurement
from spectune.trial.run import TrialSpec


def _run_on_node(place: Place, spec: TrialSpec) -> Iterator[tuple[str | Measurement, bytes]]:
    """Each event goes back with the log's growth since the last, so a lost node still leaves a log."""
    # Ray has set the visibility variables, so the GPUs listed are the ones that it assigned.
    gpus = choose_groups(list_gpus(), None, len(place.gpus))[0] if place.gpus else ()
    with tempfile.NamedTemporaryFile(prefix="spectune-", suffix=".log") as log:
        for event in TrialProcess(placed(spec, place.command, gpus), Path(log.name)).events():
            yield event, log.read()


class RayTrial:
    def __init__(self, place: Place, spec: TrialSpec, log: Path) -> None:
        assert place.ray_node
        self._log = log
        task = on_node(_run_on_node, place.ray_node, len(place.gpus), num_returns="streaming")
        self._events = task.remote(place, spec)

    def events(self) -> Iterator[str | Measurement]:
        try:
            with self._log.open("ab", buffering=0) as log:
                for reference in self._events:
                    event, logged = ray.get(reference)
                    log.write(logged)
                    yield event
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            detail = str(cause) if isinstance(cause, InputError) else type(cause or error).__name__
            yield Measurement(failure=Failure("node_lost", detail))

    def abandon(self) -> None:
        # The trial's process sees its parent go, and stops the server.
        ray.cancel(self._events, force=True)
