import random
from dataclasses import replace
from types import SimpleNamespace

from spectune.core.candidate import BASELINE
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.core.measurement import Measurement
from spectune.decide.judging import judge
from spectune.decide.schedules import propose_schedule
from spectune.profiles.profile import Load
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.space import Space
from tests.simulated import candidate, timed_run

LOADS = (Load(1), Load(16))


def judged(which, *speedups):
    runs = [timed_run(random.Random(0), speedup, range(24), prompt_spread=0) for speedup in speedups]
    at_loads = [replace(run, load=load) for run, load in zip(runs, LOADS, strict=True)]
    return judge(Launch(0, "search", which, Measurement(at_loads)), [])


def test_a_schedule_is_built_from_launches_that_narrower_spaces_made():
    space = Space((Drafter("draft_model", "a", (3, 7)),))
    runtime = Runtime("0.32.0", "cpu", None)
    plan = SimpleNamespace(loads=LOADS, space=space, runtime=runtime, goal=Goal(), incumbent=None)
    launches = [
        judged(BASELINE, None, None),
        judged(candidate("a", 3), 1.5, 1.3),
        judged(candidate("a", 7), 2.0, 0.9),
    ]
    schedule = propose_schedule(plan, launches)
    assert schedule.speculative_config[SCHEDULE_KEY] == [[1, 4, 7], [5, 4096, 3]]
