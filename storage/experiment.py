"""Reading and writing the launches of one experiment, as plain data."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from spectune.storage.database import explaining_errors
from spectune.storage.tables import ExperimentRow, LaunchRow, SampleRow


@dataclass(frozen=True)
class Experiment:
    engine: sa.Engine
    id: int
    #: Launches are numbered across an owner's experiments, since their logs share a folder.
    next_number: int
    #: For a new experiment, the conditions of the owner's latest one.
    earlier_conditions: Mapping[str, Any] | None

    def add_launch(self, launch: Mapping[str, Any]) -> None:
        """Store `number`, `stage`, `candidate` and `measurement`, whose samples get rows of their own."""
        runs = launch["measurement"]["runs"]
        summary = {**launch["measurement"], "runs": [{**run, "samples": []} for run in runs]}
        row = LaunchRow(**{**launch, "measurement": summary}, experiment_id=self.id, forgotten=False)
        with explaining_errors(self.engine.url), Session(self.engine) as session, session.begin():
            session.add(row)
            session.flush()
            samples = [
                {"launch_id": row.id, "load_level": level, "position": position, **sample}
                for level, run in enumerate(runs)
                for position, sample in enumerate(run["samples"])
            ]
            if samples:
                session.execute(sa.insert(SampleRow), samples)

    def launches(self) -> list[dict[str, Any]]:
        """What `add_launch` was given, in the order that the launches finished, less the forgotten."""
        remembered = (LaunchRow.experiment_id == self.id) & ~LaunchRow.forgotten
        samples = defaultdict(list)
        with explaining_errors(self.engine.url), Session(self.engine) as session:
            query = (
                sa.select(SampleRow.__table__).join(LaunchRow).where(remembered).order_by(SampleRow.position)
            )
            for sample in session.execute(query).mappings():
                samples[sample["launch_id"], sample["load_level"]].append(dict(sample))
            rows = session.scalars(sa.select(LaunchRow).where(remembered).order_by(LaunchRow.id)).all()
        for row in rows:
            for level, run in enumerate(row.measurement["runs"]):
                run["samples"] = samples[row.id, level]
        names = ("number", "stage", "candidate", "measurement")
        return [{name: getattr(row, name) for name in names} for row in rows]

    def forget(self, numbers: Collection[int]) -> None:
        chosen = (LaunchRow.experiment_id == self.id) & LaunchRow.number.in_(numbers)
        with explaining_errors(self.engine.url), self.engine.begin() as connection:
            connection.execute(sa.update(LaunchRow).where(chosen).values(forgotten=True))


def open_experiment(engine: sa.Engine, owner: str, conditions: Mapping[str, Any]) -> Experiment:
    """The owner's experiment under exactly these conditions, made if there is none."""
    stored_form = json.loads(json.dumps(conditions))
    owned = ExperimentRow.owner == owner
    with explaining_errors(engine.url), Session(engine) as session, session.begin():
        rows = session.scalars(sa.select(ExperimentRow).where(owned).order_by(ExperimentRow.id)).all()
        row = next((row for row in rows if row.conditions == stored_form), None)
        earlier = rows[-1].conditions if rows and row is None else None
        if row is None:
            row = ExperimentRow(owner=owner, conditions=stored_form)
            session.add(row)
            session.flush()
        last = session.scalar(sa.select(sa.func.max(LaunchRow.number)).join(ExperimentRow).where(owned))
        return Experiment(engine, row.id, 0 if last is None else last + 1, earlier)
