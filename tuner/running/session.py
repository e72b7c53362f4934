"""One run of `optimize`: plan, take the folder and the database, and run the loop."""

import contextlib
import math
import time

from rich.console import Console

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
        result = run_study(plan, log, Launcher(plan, log, progress, lock), progress, deadline)
        if readdress_kept_export(options.folder, result, plan.deployment):
            progress.say(
                "The earlier answer was exported again, with this run's address, served name and logging. "
                f"The files as they were are in {result.kept_export}."
            )
        return result
