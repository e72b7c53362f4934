"""The launches of one experiment, kept in the database as they finish."""

import contextlib
import socket
from collections.abc import Sequence

from pydantic import TypeAdapter

from spectune.core.candidate import BASELINE
from spectune.core.causes import Blame
from spectune.core.launch import Launch
from spectune.planning.conditions import DRAFTERS_FILES, differences, is_released, unrecorded
from spectune.planning.local_files import input_digests
from spectune.planning.plan import Plan
from spectune.search_spaces.drafter import Drafter
from spectune.storage.database import open_engine, open_optuna_storage, reading_rows, sole_writer, sqlite_url
from spectune.storage.errors import DamagedRowError
from spectune.storage.experiment import open_experiment

STORED_LAUNCH = TypeAdapter(Launch)
USERS_TEXT = {"measurement": {"exchanges"}}


class LaunchLog:
    def __init__(self, plan: Plan) -> None:
        with contextlib.ExitStack() as stack:
            self._open(plan, stack)
            self._opened = stack.pop_all()

    def _open(self, plan: Plan, stack: contextlib.ExitStack) -> None:
        folder, shared = plan.options.folder, plan.options.storage
        url = shared or sqlite_url(folder / "study.db")
        owner = f"{socket.gethostname()}:{folder.resolve()}" if shared else ""
        conditions = self.conditions = plan.conditions
        engine = open_engine(url)
        stack.callback(engine.dispose)
        stack.enter_context(sole_writer(engine, owner))
        arguments = plan.options.server_args
        with reading_rows(engine.url):
            self._experiment = open_experiment(
                engine, owner, conditions, lambda stored: not differences(stored, conditions, arguments)
            )
        self.optuna_storage = open_optuna_storage(url)
        stack.callback(self.optuna_storage.engine.dispose)
        self.study_name = f"{plan.target.name.rpartition('/')[2]}-{self._experiment.id}"
        self.next_number = self._experiment.next_number
        earlier = self._experiment.earlier_conditions
        #: How this experiment differs from the folder's last one, if it is new.
        self.differences = differences(earlier, conditions, arguments) if earlier else []
        #: What counts now, and the release that stored this experiment did not record.
        self.assumed = unrecorded(conditions, arguments) if is_released(self._experiment.conditions) else []

        stored: list[Launch] = []
        #: The numbers of stored launches that cannot be read. They are forgotten.
        self.damaged: list[int] = []
        for number in self._experiment.numbers():
            try:
                with reading_rows(engine.url):
                    stored += map(STORED_LAUNCH.validate_python, self._experiment.launches(number))
            except DamagedRowError:
                self.damaged.append(number)
        self.next_number = max([self.next_number, *(launch.last_number + 1 for launch in stored)])
        before = self._experiment.conditions.get(DRAFTERS_FILES, {})
        drafters = [*plan.space.drafters, (plan.incumbent or BASELINE).drafter]
        files = {path: digest for drafter in drafters for path, digest in _files_of(drafter).items()}
        edited = {path for path, digest in files.items() if before.get(path, digest) != digest}
        forgotten = {
            launch.number
            for launch in stored
            if _is_redone(launch, stored, plan.options.retry_failed)
            or (edited and edited & _files_of(launch.candidate.drafter).keys())
        }
        self._experiment.forget([*forgotten, *self.damaged])
        self._experiment.restate({**conditions, DRAFTERS_FILES: before | files})
        self.launches = [launch for launch in stored if launch.number not in forgotten]

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1

    def add(self, launch: Launch) -> None:
        """A launch that the budget cut off counts for this run alone."""
        if launch.measurement.blame is not Blame.BUDGET:
            self._experiment.add_launch(STORED_LAUNCH.dump_python(launch, mode="json", exclude=USERS_TEXT))
        self.launches.append(launch)

    def close(self) -> None:
        self._opened.close()


def _is_redone(launch: Launch, stored: Sequence[Launch], retry_failed: bool) -> bool:
    if (blame := launch.measurement.blame) is None:
        return False
    # What stopped the baseline may have stopped the launches beside it, and the user will have mended it.
    has_baseline = any(other.candidate == BASELINE and not other.measurement.failure for other in stored)
    return retry_failed or not has_baseline or launch.candidate == BASELINE or not blame.is_candidates


def _files_of(drafter: Drafter | None) -> dict[str, str]:
    return input_digests({**drafter.options, **drafter.server_args, **drafter.env}) if drafter else {}
