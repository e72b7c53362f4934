"""Running trials side by side, each in a place of its own."""

import os
import queue
import threading
from dataclasses import replace
from pathlib import Path

from spectune.core.causes import Cause
from spectune.core.candidate import Candidate
from spectune.core.launch import Launch, log_path
from spectune.core.measurement import Measurement
from spectune.engine.config_file import render_config
from spectune.engine.gpus import choose_groups, list_gpus
from spectune.engine.server import ServerSpec
from spectune.errors import InputError
from spectune.output.progress import Progress
from spectune.planning.plan import Plan, remembers_replies
from spectune.planning.site import Place
from spectune.running.budget import Budget
from spectune.running.history import History
from spectune.running.places import RunningTrial, start_trial
from spectune.stats.stopping import Effort
from spectune.trial.prompts import Pool
from spectune.trial.run import TrialSpec


class Launcher:
    def __init__(
        self, plan: Plan, history: History, budget: Budget, progress: Progress, folder_lock: int
    ) -> None:
        self._plan, self._history, self._budget = plan, history, budget
        self._progress, self._folder_lock = progress, folder_lock
        self.free = list(plan.site.places)
        self.warnings: list[str] = []
        self._running: dict[int, tuple[Place, RunningTrial, threading.Thread]] = {}
        self._finished: queue.SimpleQueue[Launch | BaseException] = queue.SimpleQueue()
        self._give_up_taken_groups()

    @property
    def in_flight(self) -> int:
        return len(self._running)

    def spec(self, candidate: Candidate, pools: tuple[Pool, ...], effort: Effort) -> TrialSpec:
        plan, deployment, drafter = self._plan, self._plan.deployment, candidate.drafter
        server = ServerSpec(
            command=(),
            config_yaml=render_config(deployment.trial_config(plan.target.name, candidate, plan.runtime)),
            env=deployment.server_env(candidate),
            cache_key=candidate.key if drafter else None,
            needs_api_key="VLLM_API_KEY" in deployment.secret_variables,
            secrets=deployment.secret_values,
        )
        return TrialSpec(
            server,
            plan.loads,
            plan.pools.warm_up,
            pools,
            plan.goal,
            effort,
            default_temperature=plan.default_sampling["temperature"],
            start_timeout_s=plan.options.start_timeout,
            stall_timeout_s=plan.options.stall_timeout,
            seconds_left=self._budget.seconds_left,
            may_replay=not (drafter and remembers_replies(drafter)),
            # The few replies that are scored could all be greedy ones.
            probe="as_traffic" if 0 in plan.temperatures and not plan.runtime.greedy else "none",
        )

    def start(self, candidate: Candidate, stage: str, spec: TrialSpec, label: str) -> None:
        place, number = self.free.pop(0), self._history.take_number()
        log = self._plan.options.folder / log_path(number, candidate)
        log.write_bytes(b"")
        self._progress.phase(number, label, "launch")
        if place.ray_node is None:
            spec = replace(spec, client_locks=self._client_locks())
        trial = start_trial(place, spec, log, self._folder_lock)

        def follow() -> None:
            phase = "launch"
            try:
                for event in trial.events():
                    if isinstance(event, Measurement):
                        self._finished.put(Launch(number, stage, candidate, event))
                    elif event != phase:
                        phase = event
                        self._progress.phase(number, label, phase)
            except BaseException as error:
                self._finished.put(error)

        follower = threading.Thread(target=follow, daemon=True)
        self._running[number] = (place, trial, follower)
        follower.start()

    def _client_locks(self) -> tuple[Path, ...]:
        """With more servers than CPUs, trials launch side by side but take turns to measure."""
        cpus = allotted_cpus()
        if len(self._plan.site.places) <= cpus:
            return ()
        return tuple(self._plan.options.folder.absolute() / ".locks" / f"cpu-{cpu}" for cpu in range(cpus))

    def collect(self) -> Launch:
        """Wait for a trial to end, and store it unless the budget cut it off."""
        launch = self._finished.get()
        if isinstance(launch, BaseException):
            raise launch
        cause = launch.measurement.cause
        if cause != Cause.OUT_OF_TIME:
            self._history.add(launch)
        place, _, _ = self._running.pop(launch.number)
        self._give_up_taken_groups()
        if launch.measurement.gpu_memory_held and self._budget.seconds_left > 0:
            self._warn(f"{_name(place)} kept its memory after launch {launch.number}, so it was not reused.")
        elif cause == Cause.NODE_LOST:
            self.free = [other for other in self.free if other.ray_node != place.ray_node]
        else:
            # At the front, so that the launches of a confirmation follow each other on the same GPUs.
            self.free.insert(0, place)
        return launch

    def _give_up_taken_groups(self) -> None:
        """A server that shared its GPUs would be slow or out of memory, and its candidate would be blamed."""
        idle = [place for place in self.free if place.gpus and place.ray_node is None]
        try:
            gpus = list_gpus() if idle else []
        except InputError:
            # A driver that is recovering from a crashed server can fail a query.
            return
        for place in idle:
            try:
                choose_groups(gpus, _indices(place), len(place.gpus))
            except InputError:
                self.free.remove(place)
                self._warn(f"{_name(place)} was taken by another program, so it was left out from then on.")

    def _warn(self, warning: str) -> None:
        self.warnings.append(warning)
        self._progress.say(f"Warning: {warning}")

    def abandon_all(self) -> None:
        if self._running:
            self._progress.say("Stopping the servers that are still running.")
        for _, trial, _ in self._running.values():
            trial.abandon()
        for _, _, follower in self._running.values():
            follower.join()
        self._running.clear()
        while not self._finished.empty():
            launch = self._finished.get()
            if isinstance(launch, Launch) and launch.measurement.failure is None:
                self._history.add(launch)


def _indices(place: Place) -> str:
    return ",".join(str(gpu.index) for gpu in place.gpus)


def _name(place: Place) -> str:
    # Ray assigns GPUs anew to each trial, so those of the place are only alike.
    return "A GPU on Ray" if place.ray_node else f"GPU {_indices(place)}"


def allotted_cpus() -> int:
    """The CPUs that this job may use, by its affinity and by its container's quota."""
    cpus = len(os.sched_getaffinity(0))
    quota_file = Path("/sys/fs/cgroup/cpu.max")
    quota, period = quota_file.read_text().split() if quota_file.exists() else ("max", "1")
    return cpus if quota == "max" else max(1, min(cpus, int(quota) // int(period)))
