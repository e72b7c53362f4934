"""Running trials side by side, each in a place of its own."""

import contextlib
import os
import queue
import threading
import time
from dataclasses import replace
from pathlib import Path

from spectune.core.causes import Cause
from spectune.core.launch import Launch, log_path
from spectune.core.measurement import Measurement
from spectune.core.sweep import Sweep
from spectune.decide.situation import LaunchRequest
from spectune.engine.bounded_log import create_private
from spectune.engine.gpus import choose_groups, list_gpus
from spectune.errors import InputError
from spectune.output.progress import Progress
from spectune.planning.plan import Plan
from spectune.planning.site import Place
from spectune.running.launch_log import LaunchLog
from spectune.running.places import RunningTrial, gpu_indices, name_places, start_trial
from spectune.running.unstored import SafeKeeping
from spectune.storage.errors import StorageError
from spectune.trial.run import TrialSpec


class Launcher:
    def __init__(self, plan: Plan, log: LaunchLog, progress: Progress, folder_lock: int) -> None:
        self._plan, self._log, self._progress, self._folder_lock = plan, log, progress, folder_lock
        self.free = name_places(plan.site.places)
        self.warnings: list[str] = []
        #: By the launch's number.
        self.in_flight: dict[int, LaunchRequest] = {}
        self._running: dict[int, tuple[Place, RunningTrial, threading.Thread]] = {}
        self._finished: queue.SimpleQueue[Launch | BaseException] = queue.SimpleQueue()
        self._give_up_taken_groups()
        self._keeping = SafeKeeping(log, plan.options.folder, log.conditions)
        if count := self._keeping.store_earlier():
            progress.say(
                f"Finished launches that the database could not take last time, now stored: {count}."
            )

    def start(self, request: LaunchRequest, spec: TrialSpec) -> None:
        place, number = self.free.pop(request.place), self._log.take_number()
        candidate = request.candidate
        log = self._plan.options.folder / log_path(number, candidate, is_sweep=bool(request.lengths))
        create_private(log)
        log.write_bytes(b"")
        label = f"confirming {candidate.label}" if request.is_fresh else candidate.label
        if request.lengths and candidate.drafter:
            label = f"{candidate.drafter.label} K={request.lengths[0]} to {request.lengths[-1]}"
        self._progress.phase(number, label, "launch")
        if place.ray_node is None:
            spec = replace(spec, client_locks=self._client_locks())
        trial = start_trial(place, spec, log, self._folder_lock)

        def follow() -> None:
            phase = "launch"
            try:
                for event in trial.events():
                    if isinstance(event, Measurement):
                        self._finished.put(Launch(number, request.stage, candidate, event, request.place))
                    elif event != phase:
                        phase = event
                        self._progress.phase(number, label, phase)
            except BaseException as error:
                self._finished.put(error)

        follower = threading.Thread(target=follow, daemon=True)
        self._running[number] = (place, trial, follower)
        self.in_flight[number] = request
        follower.start()

    def _client_locks(self) -> tuple[Path, ...]:
        """With more servers than CPUs, trials launch side by side but take turns to measure."""
        cpus = allotted_cpus()
        if len(self._plan.site.places) <= cpus:
            return ()
        return tuple(self._plan.options.folder.absolute() / ".locks" / f"cpu-{cpu}" for cpu in range(cpus))

    def collect(self, deadline: float) -> Launch:
        """Wait for a trial to end, and store it. `deadline` is the budget's, on the monotonic clock."""
        launch = self._finished.get()
        if isinstance(launch, BaseException):
            raise launch
        self._store(launch)
        place, _, _ = self._running.pop(launch.number)
        del self.in_flight[launch.number]
        self._give_up_taken_groups()
        if launch.measurement.gpu_memory_held and time.monotonic() < deadline:
            self._warn(f"{launch.place} kept its memory after launch {launch.number}, so it was not reused.")
        elif launch.measurement.cause is Cause.NODE_LOST:
            self.free = {name: other for name, other in self.free.items() if other.ray_node != place.ray_node}
        else:
            # At the front, so that launches which follow each other do so on the same GPUs.
            self.free = {launch.place: place, **self.free}
        return launch

    def _store(self, launch: Launch) -> None:
        """Each length of a sweep becomes a trial. The first has the launch's number."""
        measurement = launch.measurement
        if lengths := self.in_flight[launch.number].lengths:
            further = [] if measurement.failure else [self._log.take_number() for _ in lengths[1:]]
            measurement.sweep = replace(
                measurement.sweep or Sweep(lengths), numbers=(launch.number, *further)
            )
        self._keeping.add(launch)

    def _give_up_taken_groups(self) -> None:
        """A server that shared its GPUs would be slow or out of memory, and its candidate would be blamed."""
        idle = {name: place for name, place in self.free.items() if place.gpus and place.ray_node is None}
        try:
            gpus = list_gpus() if idle else []
        except InputError:
            # A driver that is recovering from a crashed server can fail a query.
            return
        for name, place in idle.items():
            try:
                choose_groups(gpus, gpu_indices(place), len(place.gpus))
            except InputError:
                del self.free[name]
                self._warn(f"{name} was taken by another program, so it was left out from then on.")

    def _warn(self, warning: str) -> None:
        self.warnings.append(warning)
        self._progress.say(f"Warning: {warning}")

    def abandon_all(self) -> None:
        if self._running:
            self._progress.say("Stopping the servers that are still running.")
        for _, trial, _ in self._running.values():
            trial.abandon()
        for _, _, follower in self._running.values():
            # An interrupt can come before it has started.
            if follower.is_alive():
                follower.join()
        self._running.clear()
        while not self._finished.empty():
            launch = self._finished.get()
            if isinstance(launch, Launch) and launch.measurement.failure is None:
                with contextlib.suppress(StorageError):
                    self._store(launch)
        self.in_flight.clear()

    def close(self) -> None:
        self._keeping.close()


def allotted_cpus() -> int:
    """The CPUs that this job may use, by its affinity and by its container's quota."""
    cpus = len(os.sched_getaffinity(0))
    quota_file = Path("/sys/fs/cgroup/cpu.max")
    quota, period = quota_file.read_text().split() if quota_file.exists() else ("max", "1")
    return cpus if quota == "max" else max(1, min(cpus, int(quota) // int(period)))
