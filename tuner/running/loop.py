"""The one loop: read the evidence, take the next step, store what comes back."""

import contextlib
import time

from spectune.decide.answer import Answer
from spectune.decide.evidence import Evidence
from spectune.decide.question import question_of
from spectune.decide.situation import Situation
from spectune.decide.steps import NoAnswer, next_step
from spectune.errors import NoAnswerError
from spectune.output.commentary import comment_on
from spectune.output.progress import Progress
from spectune.output.result import Result
from spectune.planning.plan import Plan
from spectune.running.bad_exchanges import note_lost_exchanges, save_bad_exchanges
from spectune.running.launch_log import LaunchLog
from spectune.running.launcher import Launcher
from spectune.running.publishing import Publisher
from spectune.running.specs import trial_spec
from spectune.storage.errors import StorageError


def run_study(plan: Plan, log: LaunchLog, launcher: Launcher, progress: Progress, deadline: float) -> Result:
    """`deadline` is the budget's, on the monotonic clock."""
    question, first_number = question_of(plan), log.next_number
    publisher = Publisher(plan, log, launcher, progress)
    evidence = Evidence(question, tuple(log.launches))
    if plan.options.keep_evidence:
        note_lost_exchanges(plan.options.folder, evidence, progress)
    try:
        while True:
            seconds_left, in_flight = deadline - time.monotonic(), tuple(launcher.in_flight.values())
            situation = Situation(tuple(launcher.free), time.time(), in_flight, seconds_left, first_number)
            step = next_step(evidence, situation)
            if isinstance(step, Answer):
                break
            if isinstance(step, NoAnswer):
                raise NoAnswerError(_message(step, plan))
            for request in step:
                launcher.start(request, trial_spec(plan, evidence, request, deadline - time.monotonic()))
            if not step:
                # Only now, so that no GPU waits for the writing.
                publisher.progress(evidence)
                launch = launcher.collect(deadline)
                evidence = Evidence(question, tuple(log.launches))
                comment_on(launch, evidence, plan, progress)
                save_bad_exchanges(plan.options.folder, evidence, progress)
    except BaseException:
        launcher.abandon_all()
        if log.next_number > first_number:
            # The first error is the one to tell, and the next run writes all this again.
            with contextlib.suppress(OSError, StorageError):
                publisher.interruption(Evidence(question, tuple(log.launches)))
        raise
    finally:
        launcher.close()
    return publisher.answer(evidence, step)


def _message(failure: NoAnswer, plan: Plan) -> str:
    if failure.launch is None:
        return failure.reason
    log = plan.options.folder / failure.launch.log
    return f"{failure.reason}\nLog: {log}"
