"""From a decision's request for a launch to the trial that makes it."""

from spectune.decide.evidence import Evidence
from spectune.decide.rounds import prompts_of
from spectune.decide.situation import LaunchRequest
from spectune.engine.config_file import render_config
from spectune.engine.server import ServerSpec
from spectune.planning.plan import Plan, remembers_replies
from spectune.trial.check import CheckSpec
from spectune.trial.run import TrialSpec


def trial_spec(plan: Plan, evidence: Evidence, request: LaunchRequest, seconds_left: float) -> TrialSpec:
    deployment, candidate = plan.deployment, request.candidate
    server = ServerSpec(
        command=(),
        config_yaml=render_config(deployment.trial_config(plan.target.name, candidate, plan.runtime)),
        env=deployment.trial_env(candidate),
        cache_key=candidate.key if candidate.drafter else None,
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
        check=CheckSpec(
            plan.default_sampling,
            probe=dict(enumerate(plan.profile.conversations)) if request.probe else {},
            keep_exchanges=plan.options.keep_evidence,
        ),
        start_timeout_s=plan.options.start_timeout,
        stall_timeout_s=plan.options.stall_timeout,
        seconds_left=seconds_left - request.reserve_s,
        may_replay=not (candidate.drafter and remembers_replies(candidate.drafter)),
        tight_requests=tight_requests,
    )
