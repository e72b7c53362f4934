"""One run of `optimize`: plan, search, confirm, write."""

import contextlib

from rich.console import Console

from spectune.decide.confirmation import Answer, Confirmation
from spectune.decide.ranking import ranked
from spectune.errors import InputError
from spectune.output.assemble import assemble
from spectune.output.export import write_exports
from spectune.output.files import write_atomically
from spectune.output.plan_view import plan_as_lines
from spectune.output.progress import Progress
from spectune.output.report import write_report
from spectune.output.result import Result
from spectune.output.table import write_trials_csv
from spectune.planning.options import Options
from spectune.planning.plan import Plan, make_plan
from spectune.running.budget import Budget
from spectune.running.confirming import FreshLaunches
from spectune.running.downloads import download_ahead
from spectune.running.folder import own_folder, set_answer_aside
from spectune.running.history import History
from spectune.running.launcher import Launcher
from spectune.running.searching import SearchLoop


def run(options: Options, console: Console, began: float) -> Result:
    """`began` is when the budget started, on the monotonic clock."""
    budget = Budget(options.budget, began)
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
        history = stack.enter_context(contextlib.closing(History(plan)))
        if history.differences:
            progress.say(
                f"Earlier measurements are kept but not used. What differs: {'; '.join(history.differences)}."
            )
        elif history.launches:
            progress.say(f"Resuming after {len(history.launches)} finished launches.")
        progress.say("Fetching any checkpoint that is not cached.")
        plan = download_ahead(plan, budget.seconds_left, progress.say)
        return _Session(plan, history, budget, progress, lock).run()


class _Session:
    def __init__(self, plan: Plan, history: History, budget: Budget, progress: Progress, lock: int) -> None:
        self._plan, self._history, self._budget, self._progress = plan, history, budget, progress
        self._folder = plan.options.folder
        self._launcher = Launcher(plan, history, budget, progress, lock)
        self._search = SearchLoop(plan, history, self._launcher, budget, progress)
        self._has_launched = False

    def run(self) -> Result:
        try:
            self._search.run(on_change=self._write_progress)
            answer = self._confirm()
        except BaseException:
            self._launcher.abandon_all()
            if self._has_launched:
                write_report(self._write(None), self._folder)
            raise
        result = self._write(answer)
        write_exports(result, self._folder)
        write_report(result, self._folder)
        return result

    def _confirm(self) -> Answer:
        plan, judged = self._plan, self._search.standings.judged
        leader = ranked(judged, plan.goal)[0].candidate
        fresh = FreshLaunches(plan, self._history, self._launcher, self._budget, self._progress, leader)
        return Confirmation(judged, plan.incumbent, plan.goal, plan.runtime.greedy, fresh).decide()

    def _write_progress(self) -> None:
        if not self._has_launched and (kept := set_answer_aside(self._folder, self._history.next_number - 1)):
            self._progress.say(f"The earlier answer is now in {kept}.")
        self._has_launched = True
        self._write(None)

    def _write(self, answer: Answer | None) -> Result:
        warnings = [*self._search.warnings, *self._launcher.warnings]
        result = assemble(
            self._plan, self._search.standings.judged, answer, len(self._history.launches), warnings
        )
        write_atomically(self._folder / "result.json", result.model_dump_json(indent=2) + "\n")
        write_trials_csv(result, self._folder)
        return result
