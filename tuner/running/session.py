"""One run of `optimize`: plan, take the folder and the database, and run the loop."""

import contextlib
import math
import os
import time
from collections.abc import Sequence

from rich.console import Console

from spectune.core.candidate import BASELINE
from spectune.core.launch import Launch
from spectune.engine.caches import Caches
from spectune.errors import InputError
from spectune.output.plan_view import plan_as_lines
from spectune.output.progress import Progress
from spectune.output.result import Result
from spectune.planning.options import Options
from spectune.planning.plan import make_plan
from spectune.running.downloads import download_ahead
from spectune.running.folder import own_folder
from spectune.running.launch_log import LaunchLog
from spectune.running.launcher import Launcher
from spectune.running.loop import run_study
from spectune.running.readdress import readdress_kept_export

#: Kept back from the budget for writing the answer.
_WRAP_UP_S = 1.5


def run(options: Options, console: Console, began: float) -> Result:
    """`began` is when the budget started, on the monotonic clock."""
    deadline = began + (options.budget or math.inf) - _WRAP_UP_S
    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(Progress(console))
        # An existing folder is taken first, so that a killed run's servers are gone before GPUs are listed.
        # A new one is made last, so that bad input leaves nothing behind.
        lock = stack.enter_context(own_folder(options.folder)) if options.folder.exists() else None
        progress.say(f"Reading {options.profile} and looking for drafts.")
        plan = make_plan(options)
        for line in plan_as_lines(plan):
            progress.say(line)
        if not plan.space.drafters and not plan.incumbent:
            raise InputError("Nothing is left to try. See the reasons above, or name a --method or --draft.")
        if lock is None:
            lock = stack.enter_context(own_folder(options.folder))
        log = stack.enter_context(contextlib.closing(LaunchLog(plan)))
        for number in log.damaged:
            progress.say(f"The database's record of launch {number} is damaged, so it is measured again.")
        if log.differences:
            progress.say(
                f"Earlier measurements are kept but not used. What differs: {'; '.join(log.differences)}."
            )
        elif log.launches:
            progress.say(f"Resuming after {len(log.launches)} finished launches.")
        if log.assumed and log.launches:
            progress.say(
                f"spectune 0.1.0 stored them without a record of {', '.join(log.assumed)}. "
                "These count from now on. If one has changed since then, choose another --out."
            )
        progress.say("Fetching any checkpoint that is not cached.")
        plan = download_ahead(plan, deadline - time.monotonic(), progress.say)
        caches = Caches({**os.environ, **plan.deployment.trial_env(BASELINE)})
        with caches.for_study():
            try:
                result = run_study(plan, log, Launcher(plan, log, progress, lock), progress, deadline)
                caches.retire(_losers(log.launches, result))
            finally:
                caches.retire(_failed(log.launches))
        if readdress_kept_export(options.folder, result, plan.deployment):
            progress.say(
                "The earlier answer was exported again, with this run's address, served name and logging. "
                f"The files as they were are in {result.kept_export}."
            )
        return result


def _losers(launches: Sequence[Launch], result: Result) -> set[str]:
    """The keys of candidates that even a run with more budget is unlikely to launch again."""
    kept = {trial.label for trial in result.trials if trial.number == result.winner}
    kept |= {result.challenger.label} if result.challenger else set()
    return {launch.candidate.key for launch in launches if launch.candidate.label not in kept}


def _failed(launches: Sequence[Launch]) -> set[str]:
    failures = {
        launch.candidate.key: launch.measurement.failure for launch in launches if not launch.is_sweep
    }
    return {key for key, failure in failures.items() if failure and failure.blame.is_candidates}
