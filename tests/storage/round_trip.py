"""What every kind of database must do with a launch."""

import sqlalchemy as sa
from pydantic import TypeAdapter

from spectune.core.candidate import BASELINE
from spectune.core.launch import Launch
from spectune.core.measurement import Burst, Counters, LoadRun, Measurement, ReplySteps, Sample
from spectune.profiles.profile import Load
from spectune.storage.database import open_engine
from spectune.storage.experiment import open_experiment


def _run(streams, numbers):
    samples = tuple(Sample(n, 1, 0.5, 20.0, 300.0, 9.0, 40, 30 + n) for n in numbers)
    acceptance = tuple(ReplySteps(n, 1, 29 + n, 12) for n in numbers)
    return LoadRun(Load(streams), samples, acceptance=acceptance, disturbance="a stall", retakes=2)


def check_round_trip(url):
    burst = Burst((ReplySteps(9, 0, 50, 20), ReplySteps(3, 1, 32, 11)), Counters(drafts=31))
    measurement = Measurement([_run(1, [3, 1]), _run(8, [5, 4, 6])], burst)
    launches = [
        Launch(0, "search", BASELINE, measurement, "0,1"),
        Launch(1, "search", BASELINE, Measurement()),
    ]
    given = TypeAdapter(list[Launch]).dump_python(launches, mode="json")
    engine = open_engine(url)
    experiment = open_experiment(engine, "", {})
    for launch in given:
        experiment.add_launch(launch)
    assert experiment.launches() == given == TypeAdapter(list[Launch]).dump_python(launches, mode="json")
    with engine.connect() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM spectune_acceptance")) == 7
    engine.dispose()
