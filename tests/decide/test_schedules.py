import random
from dataclasses import replace

from spectune.core.candidate import BASELINE
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.core.measurement import Measurement
from spectune.decide.evidence import Evidence
from spectune.decide.question import Question
from spectune.decide.schedules import propose_schedule
from spectune.profiles.profile import Load
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from tests.simulated import candidate, timed_run

LOADS = (Load(1), Load(16))


def launch(which, *speedups):
    runs = [timed_run(random.Random(0), speedup, range(24), prompt_spread=0) for speedup in speedups]
    return Launch(
        0, "search", which, Measurement([replace(r, load=n) for r, n in zip(runs, LOADS, strict=True)])
    )


def test_a_schedule_is_built_from_launches_that_narrower_spaces_made():
    drafters = (Drafter("draft_model", "a", (3, 7)),)
    launches = (
        launch(BASELINE, None, None),
        launch(candidate("a", 3), 1.5, 1.3),
        launch(candidate("a", 7), 2.0, 0.9),
    )
    schedule = propose_schedule(
        Evidence(Question(drafters, LOADS, 100, 50, Goal(), schedulable=drafters), launches)
    )
    assert schedule.speculative_config[SCHEDULE_KEY] == [[1, 4, 7], [5, 4096, 3]]
