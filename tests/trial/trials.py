"""Single trials on the stand-in."""

import shlex
from dataclasses import replace

from spectune.core.candidate import Candidate
from spectune.core.effort import Effort
from spectune.core.goal import Goal
from spectune.engine.config_file import render_config
from spectune.engine.server import ServerSpec
from spectune.planning.deployment import REPLY_METRICS
from spectune.profiles.profile import Load, Request
from spectune.search_spaces.drafter import Drafter
from spectune.trial.check import CheckSpec
from spectune.trial.isolated import TrialProcess
from spectune.trial.run import TrialSpec
from tests.stand_in.scenario import COMMAND

#: Server flags with which each reply tells its steps.
TELLING = {REPLY_METRICS: "summary"}
NGRAM = Candidate(Drafter("ngram"), 3)
TOOL = {"name": "weather", "parameters": {"properties": {"city": {"type": "string"}}, "required": ["city"]}}
KINDS = [
    {},
    {"tools": [{"type": "function", "function": TOOL}]},
    {"response_format": {"type": "json_object"}},
]


def pool(numbers, kinds=({},), temperature=0):
    return {
        n: (
            Request(
                ({"role": "user", "content": f"Question {n} is a private matter of some length."},),
                {"max_tokens": 200, "temperature": temperature, **kinds[n % len(kinds)]},
            ),
        )
        for n in numbers
    }


def start(study, candidate=NGRAM, load=None, prompts=None, flags=None, patience_s=45, **changes):
    config = {"model": "m", "speculative-config": candidate.speculative_config, **(flags or {})}
    env = {name: study.env[name] for name in ("STAND_IN_SCENARIO", "XDG_CACHE_HOME")}
    server = ServerSpec(tuple(shlex.split(COMMAND)), render_config(config), env, patience_s=patience_s)
    pools = (prompts or pool(range(60), KINDS),)
    check = CheckSpec({"temperature": 1.0})
    spec = TrialSpec(server, (load or Load(4),), pool([900, 901]), pools, Goal(), Effort(), check, 60, 60)
    return TrialProcess(replace(spec, **changes), study.root / "server.log")


def measure(study, *arguments, **options):
    *_, measurement = start(study, *arguments, **options).events()
    assert study.living_servers() == []
    return measurement


def streamed(study):
    return [request["body"] for request in study.requests if request["body"].get("stream")]
