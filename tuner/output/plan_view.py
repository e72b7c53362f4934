"""A plan, as JSON and as text."""

import shlex
from dataclasses import asdict
from typing import Any

from spectune.decide.launch_counts import expected_launches
from spectune.engine.config_file import command_line
from spectune.output.verdict import count
from spectune.planning.plan import Plan
from spectune.search_spaces.drafter import Drafter


def launch_range(plan: Plan) -> tuple[int, int]:
    """The search's launches, the baseline and the incumbent, and a fresh launch of each and of the winner."""
    if not plan.space.drafters and not plan.incumbent:
        return 0, 0
    low, high = search_launches(plan)
    around = 5 if plan.incumbent else 3
    return low + around, high + around


def search_launches(plan: Plan) -> tuple[int, int]:
    return expected_launches(plan.space.drafters, plan.options.sampler, lambda d: not _why_not_swept(plan, d))


def _why_not_swept(plan: Plan, drafter: Drafter) -> str | None:
    return plan.why_no_sweep(drafter) if len(drafter.lengths) > 1 else "it has only one K"


def plan_as_json(plan: Plan) -> dict[str, Any]:
    low, high = launch_range(plan)
    return {
        "model": plan.target.name,
        "revision": plan.target.revision,
        "advice": plan.space.advice,
        "machine": plan.site.machine.model_dump(),
        "servers_at_once": len(plan.site.places),
        "profile": plan.profile.name,
        "loads": [load.label for load in plan.loads],
        "objective": plan.goal.objective,
        "incumbent": plan.incumbent and plan.incumbent.speculative_config,
        "drafters": [
            {**asdict(drafter), "swept": not (why := _why_not_swept(plan, drafter)), "why_not_swept": why}
            for drafter in plan.space.drafters
        ],
        "skipped": [asdict(skipped) for skipped in plan.space.skipped],
        "suggestions": plan.space.suggestions,
        "expected_launches": {"low": low, "high": high},
        "warnings": plan.warnings,
        "notes": plan.notes,
    }


def plan_as_lines(plan: Plan) -> list[str]:
    machine, profile = plan.site.machine, plan.profile
    device = f"{machine.device} ({machine.architecture or 'CPU'})"
    if machine.gpus_per_server:
        device = f"{machine.gpus_per_server} x {device} a server, {len(plan.site.places)} at a time"
    sample = " (only a sample: give your own traffic with --profile)" if profile.is_sample else ""
    temperatures = ", ".join(f"{temperature:g}" for temperature in plan.temperatures[:6])
    loads = " and ".join(load.label for load in plan.loads)
    conversations = count(len(profile.conversations), "conversation")
    low, high = launch_range(plan)
    launches = (
        f"{low if low == high else f'{low} to {high}'}, with the baseline and one round of confirmation"
    )
    sections = {
        "Drafters": [
            line for drafter in plan.space.drafters for line in (_describe(drafter), _how(plan, drafter))
        ]
        or ["none"],
        "Left out": [
            f"{' '.join(filter(None, [skipped.method, skipped.draft]))}: {skipped.reason}"
            for skipped in plan.space.skipped
        ],
        "Also on the Hub (launched only if named with --draft)": plan.space.suggestions,
    }
    return [
        *(f"Do this first: {advice}" for advice in plan.space.advice),
        f"Model:    {plan.target.name}",
        f"Hardware: {device}; vLLM {machine.vllm_version}",
        f"Traffic:  {profile.name}{sample}",
        f"          {conversations} at {loads}, temperature {temperatures}",
        f"Goal:     {', '.join([plan.goal.objective, *(limit.label for limit in plan.goal.limits)])}",
        *([f"Now:      {plan.incumbent.label}"] if plan.incumbent else []),
        *(
            line
            for heading, items in sections.items()
            if items
            for line in (f"{heading}:", *(f"  {item}" for item in items))
        ),
        f"Expected launches: {launches if high else 'none, as nothing is left to try'}",
        *(f"Warning: {warning}" for warning in plan.warnings),
        *(f"Note: {note}" for note in plan.notes),
    ]


def _how(plan: Plan, drafter: Drafter) -> str:
    why = _why_not_swept(plan, drafter)
    return f"  not swept: {why}" if why else "  swept: one launch measures every K"


def _describe(drafter: Drafter) -> str:
    lengths = drafter.lengths
    unbroken = len(lengths) > 2 and lengths[-1] - lengths[0] == len(lengths) - 1
    span = f"{lengths[0]} to {lengths[-1]}" if unbroken else ", ".join(map(str, lengths))
    _, *flags = command_line({**drafter.server_args, "model": ""})
    needs = [shlex.join(flag) for flag in flags]
    needs += [f"{name}={value}" for name, value in drafter.env.items()]
    return f"{drafter.label}: K {span} ({drafter.source}){', with ' + ' '.join(needs) if needs else ''}"
