"""Writing down what the evidence shows: result.json, the exports, the report and the Optuna study."""

from spectune.core.causes import Blame
from spectune.decide.answer import Answer
from spectune.decide.evidence import Evidence
from spectune.decide.parameters import Parameters
from spectune.output.assemble import assemble
from spectune.output.files import write_atomically
from spectune.output.optuna_view import OptunaView
from spectune.output.progress import Progress
from spectune.output.report import write_report
from spectune.output.result import Result
from spectune.output.table import write_trials_csv
from spectune.planning.plan import Plan
from spectune.running.folder import confirmed_export, set_answer_aside, spared_export, withdraw_unsound_export
from spectune.running.handover import replace_answer
from spectune.running.launch_log import LaunchLog
from spectune.running.launcher import Launcher


class Publisher:
    def __init__(self, plan: Plan, log: LaunchLog, launcher: Launcher, progress: Progress) -> None:
        self._plan, self._launcher, self._progress = plan, launcher, progress
        self._folder, self._first_number = plan.options.folder, log.next_number
        parameters = Parameters(plan.space.drafters, [plan.incumbent] if plan.incumbent else [])
        self._view = OptunaView(log.optuna_storage, log.study_name, parameters, self._folder)
        self._has_written = False

    def progress(self, evidence: Evidence) -> None:
        self._write(evidence, self._result(evidence, None))

    def interruption(self, evidence: Evidence) -> None:
        result = self._result(evidence, None)
        self._write(evidence, result)
        write_report(result, self._folder)

    def answer(self, evidence: Evidence, answer: Answer) -> Result:
        result = self._result(evidence, answer)
        # A run that the machine cut short has found nothing better than any earlier answer.
        is_cut_short = any(launch.measurement.blame is Blame.MACHINE for launch in evidence.launches)
        if kept := (spared_export if is_cut_short else confirmed_export)(self._folder, result):
            result.kept_export = str(kept.relative_to(self._folder))
        self._write(evidence, result, is_exported=result.kept_export is None)
        write_report(result, self._folder)
        return result

    def _result(self, evidence: Evidence, answer: Answer | None) -> Result:
        if not self._has_written and (kept := set_answer_aside(self._folder, self._first_number)):
            self._progress.say(f"A copy of the earlier answer is in {kept}.")
        result = assemble(self._plan, evidence, answer, self._launcher.warnings)
        result.notes += self._progress.notes
        return result

    def _write(self, evidence: Evidence, result: Result, *, is_exported: bool = False) -> None:
        self._has_written = True
        if withdraw_unsound_export(self._folder, result):
            self._progress.say("The earlier answer proved unsound, so vllm.yaml and serve.sh were removed.")
        if is_exported:
            replace_answer(result, self._folder)
        else:
            write_atomically(self._folder / "result.json", result.model_dump_json(indent=2) + "\n")
        write_trials_csv(result, self._folder)
        candidates = {launch.number: launch.candidate for launch in evidence.launches}
        running = {number: request.candidate for number, request in self._launcher.in_flight.items()}
        self._view.show(result, candidates, running)
