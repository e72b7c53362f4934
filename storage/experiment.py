"""Reading and writing the launches of one experiment, as plain data."""

import copy
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from spectune.storage.database import explaining_errors
from spectune.storage.tables import BURST_LEVEL, AcceptanceRow, ExperimentRow, LaunchRow, SampleRow

#: The lists in a measurement whose items get rows of their own.
_TABLES: Mapping[str, type[SampleRow | AcceptanceRow]] = {"samples": SampleRow, "acceptance": AcceptanceRow}


@dataclass(frozen=True)
class Experiment:
    engine: sa.Engine
    id: int
    #: Launches are numbered across an owner's experiments, since their logs share a folder.
    next_number: int
    #: As they were stored.
    conditions: Mapping[str, Any]
    #: For a new experiment, the conditions of the owner's latest one.
    earlier_conditions: Mapping[str, Any] | None

    def add_launch(self, launch: Mapping[str, Any]) -> None:
        """Store `number`, `stage`, `candidate`, `place` and `measurement`."""
        summary = copy.deepcopy(launch["measurement"])
        items: dict[str, list[dict[str, Any]]] = {name: [] for name in _TABLES}
        for part, name, level in _lists_in(summary):
            items[name] += [{"load_level": level, "position": n, **item} for n, item in enumerate(part[name])]
            part[name] = []
        row = LaunchRow(**{**launch, "measurement": summary}, experiment_id=self.id, forgotten=False)
        with explaining_errors(self.engine.url), Session(self.engine) as session, session.begin():
            session.add(row)
            session.flush()
            for name, table in _TABLES.items():
                if items[name]:
                    session.execute(sa.insert(table), [{"launch_id": row.id, **item} for item in items[name]])

    def numbers(self) -> list[int]:
        """Those of `launches`, also where a row is damaged."""
        query = sa.select(LaunchRow.number).where(LaunchRow.experiment_id == self.id, ~LaunchRow.forgotten)
        with explaining_errors(self.engine.url), self.engine.connect() as connection:
            return list(connection.scalars(query.order_by(LaunchRow.id)))

    def launches(self, only: int | None = None) -> list[dict[str, Any]]:
        """What `add_launch` was given, in the order that the launches finished, less the forgotten."""
        remembered = (LaunchRow.experiment_id == self.id) & ~LaunchRow.forgotten
        if only is not None:
            remembered &= LaunchRow.number == only
        items = defaultdict(list)
        with explaining_errors(self.engine.url), Session(self.engine) as session:
            rows = session.scalars(sa.select(LaunchRow).where(remembered).order_by(LaunchRow.id)).all()
            for name, table in _TABLES.items():
                query = sa.select(table.__table__).join(LaunchRow).where(remembered).order_by(table.position)
                for item in map(dict, session.execute(query).mappings()):
                    del item["position"]
                    items[item.pop("launch_id"), name, item.pop("load_level")].append(item)
        for row in rows:
            for part, name, level in _lists_in(row.measurement):
                part[name] = items[row.id, name, level]
        names = ("number", "stage", "candidate", "measurement", "place")
        return [{name: getattr(row, name) for name in names} for row in rows]

    def forget(self, numbers: Collection[int]) -> None:
        chosen = (LaunchRow.experiment_id == self.id) & LaunchRow.number.in_(numbers)
        with explaining_errors(self.engine.url), self.engine.begin() as connection:
            connection.execute(sa.update(LaunchRow).where(chosen).values(forgotten=True))

    def restate(self, conditions: Mapping[str, Any]) -> None:
        own = sa.update(ExperimentRow).where(ExperimentRow.id == self.id)
        with explaining_errors(self.engine.url), self.engine.begin() as connection:
            if self.engine.dialect.name == "sqlite":
                # Those of spectune 0.1.0 can hold a secret, which would stay in the file's free space.
                connection.exec_driver_sql("PRAGMA secure_delete = ON")
            connection.execute(own.values(conditions=conditions))


def _lists_in(measurement: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], str, int]]:
    """Each list that has a table: what holds it, its name there, and its load level."""
    for level, part in [*enumerate(measurement["runs"]), (BURST_LEVEL, measurement.get("burst", {}))]:
        yield from ((part, name, level) for name in _TABLES if name in part)


def open_experiment(
    engine: sa.Engine,
    owner: str,
    conditions: Mapping[str, Any],
    are_alike: Callable[[Mapping[str, Any]], bool] | None = None,
) -> Experiment:
    """The owner's experiment under these conditions or ones that `are_alike`, made if there is none."""
    stored_form = json.loads(json.dumps(conditions))
    owned = ExperimentRow.owner == owner
    with explaining_errors(engine.url), Session(engine) as session, session.begin():
        rows = session.scalars(sa.select(ExperimentRow).where(owned).order_by(ExperimentRow.id)).all()
        launches = Counter(
            session.scalars(sa.select(LaunchRow.experiment_id).join(ExperimentRow).where(owned))
        )
        alike = [
            row for row in rows if row.conditions == stored_form or (are_alike and are_alike(row.conditions))
        ]
        row = max(alike, key=lambda row: (launches[row.id], row.id), default=None)
        # Such as one for each port. Left as they are, they could later pass for other conditions too.
        for other in alike:
            if other is not row:
                other.conditions = stored_form
        earlier = rows[-1].conditions if rows and row is None else None
        if row is None:
            row = ExperimentRow(owner=owner, conditions=stored_form)
            session.add(row)
            session.flush()
        last = session.scalar(sa.select(sa.func.max(LaunchRow.number)).join(ExperimentRow).where(owned))
        return Experiment(engine, row.id, 0 if last is None else last + 1, row.conditions, earlier)
