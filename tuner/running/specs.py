"""From a decision's request for a launch to the trial that makes it."""

from dataclasses import replace

from spectune.decide.evidence import Evidence
from spectune.decide.rounds import prompts_of
from spectune.decide.situation import LaunchRequest
from spectune.engine.caches import SINGLE_USE
from spectune.engine.config_file import render_config
from spectune.engine.server import ServerSpec
from spectune.engine.sweep_channel import SCHEDULER_SETTING
from spectune.planning.plan import Plan, remembers_replies
from spectune.search_spaces.drafter import SCHEDULE_KEY
from spectune.search_spaces.sweep import needs_full_batch, sizes_between, sweep_settings
from spectune.trial.check import CheckSpec
from spectune.trial.prompts import requests_of
from spectune.trial.run import TrialSpec
from spectune.trial.sweeping import SweepSpec

#: Mixed batches. What is confirmed may be exported, so it gets more.
_SEARCH_BATCHES, _FRESH_BATCHES = 2, 5


def trial_spec(plan: Plan, evidence: Evidence, request: LaunchRequest, seconds_left: float) -> TrialSpec:
    deployment, candidate = plan.deployment, request.candidate
    config, sweep = deployment.trial_config(plan.target.name, candidate, plan.runtime), None
    if request.lengths and candidate.drafter:
        between, is_picky = sizes_between(plan.streams), needs_full_batch(candidate.drafter, plan.runtime)
        sweep = SweepSpec(request.lengths, len(plan.loads) > 1, tuple(between), is_picky)
        streams = sorted([*plan.streams, *sweep.between])
        schedule, settings = sweep_settings(candidate.drafter, plan.runtime, sweep.timed_lengths, streams)
        config |= settings | SCHEDULER_SETTING
        config["speculative-config"] = {**config["speculative-config"], SCHEDULE_KEY: schedule}
    server = ServerSpec(
        command=(),
        config_yaml=render_config(config),
        env=deployment.trial_env(candidate),
        cache_key=(SINGLE_USE if sweep else "") + candidate.key if candidate.drafter else None,
        needs_api_key="VLLM_API_KEY" in deployment.secret_variables,
        secrets=deployment.secret_values,
    )
    if request.is_fresh:
        pools, tight_requests = (
            tuple(prompts_of(request.stage, pool) for pool in plan.pools.confirmation),
            None,
        )
    else:
        pools, baseline = plan.pools.search, evidence.baseline
        tight_requests = tuple(baseline.measurement.tight_requests) if baseline else None
    return TrialSpec(
        server=server,
        loads=plan.loads,
        warm_up=plan.pools.warm_up,
        pools=pools,
        goal=plan.goal,
        effort=request.effort,
        check=_check_spec(plan, evidence, request),
        start_timeout_s=plan.options.start_timeout,
        stall_timeout_s=plan.options.stall_timeout,
        seconds_left=seconds_left - request.reserve_s,
        may_replay=not (candidate.drafter and remembers_replies(candidate.drafter)),
        tight_requests=tight_requests,
        sweep=sweep,
    )


def _check_spec(plan: Plan, evidence: Evidence, request: LaunchRequest) -> CheckSpec:
    spec = CheckSpec(plan.default_sampling, keep_exchanges=plan.options.keep_evidence)
    if not request.probe:
        return spec
    requests = requests_of(dict(enumerate(plan.profile.conversations)))
    # Finding the bands takes the tokens of every request, so the baseline's are used again.
    if (
        evidence.baseline
        and (known := evidence.baseline.measurement).probe_scores
        and known.scores[0].prompt_tokens
    ):
        bands = ((score.conversation, score.turn) for score in known.scores if score.source == "band")
        requests = {key: requests[key] for key in bands}
    return replace(spec, requests=requests, batches=_FRESH_BATCHES if request.is_fresh else _SEARCH_BATCHES)
