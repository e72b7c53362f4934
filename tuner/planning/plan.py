"""From options to a plan: everything that can be known and refused before a launch."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.goal import Goal
from spectune.engine.secret_references import references_in
from spectune.errors import InputError
from spectune.planning.deployment import Deployment, counted_settings, counted_variables, read_deployment
from spectune.planning.local_files import input_digests, prompt_file_digests
from spectune.planning.options import Options
from spectune.planning.site import Site, survey
from spectune.planning.wrapper import script_settings, wrapping_words
from spectune.profiles.loading import load_profile
from spectune.profiles.profile import Load, Profile
from spectune.profiles.units import parse_limit, parse_loads
from spectune.search_spaces.checkpoint import local_folder, open_checkpoint
from spectune.search_spaces.discovery import build_space
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.search_spaces.incumbent import drafter_from_config
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.secrets import is_secret
from spectune.search_spaces.space import Skipped, Space
from spectune.search_spaces.sweep import why_no_sweep
from spectune.search_spaces.target import Target, folder_digest, inspect_target
from spectune.trial.prompts import Pools, split

_HIGH_CONCURRENCY = 32
_FEW_PROMPTS = 8


@dataclass(frozen=True)
class Plan:
    options: Options
    deployment: Deployment
    site: Site
    target: Target
    profile: Profile
    loads: tuple[Load, ...]
    pools: Pools
    goal: Goal
    default_sampling: Mapping[str, Any]
    temperatures: tuple[float, ...]
    runtime: Runtime
    space: Space
    incumbent: Candidate | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def conditions(self) -> dict[str, Any]:
        """What must be equal for two launches to be compared, named as the user is told of a difference."""
        requests = [
            [[r.messages, r.params] for r in conversation] for conversation in self.profile.conversations
        ]
        deployment, folder = self.deployment, local_folder(self.target.name)
        settings = counted_settings(deployment.settings)
        env = counted_variables({**deployment.env, **deployment.masked_env})
        return {
            "model": self.target.name,
            "model revision": self.target.fingerprint,
            "profile": hashlib.sha256(json.dumps(requests).encode()).hexdigest()[:16],
            "load": {load.label: load.weight for load in self.loads},
            "goal": [self.goal.objective, *(limit.label for limit in self.goal.limits)],
            "server arguments": settings,
            "environment": env,
            "command": [*wrapping_words(deployment.command), *script_settings(deployment.command)],
            "files": input_digests(settings | env) | (prompt_file_digests(folder) if folder else {}),
            "vLLM version": self.site.machine.vllm_version,
            "hardware": self.site.machine.model_dump(exclude={"vllm_version"}),
        }

    @property
    def exported_command(self) -> list[str]:
        """The command as it was found where trials run, with a reference for each secret."""
        given = self.deployment.command
        found = self.site.places[0].command[-len(given) :]
        return [word if references_in(word) else own for word, own in zip(given, found, strict=False)]

    @property
    def streams(self) -> list[int]:
        return [load.concurrency for load in self.loads if load.concurrency]

    def why_no_sweep(self, drafter: Drafter) -> str | None:
        """Why its lengths are not measured in one launch, if they are not."""
        if self.options.no_sweep or self.options.sampler != "guided":
            return "--no-sweep was given" if self.options.no_sweep else "only the guided sampler sweeps"
        if self.goal.limits or len(self.streams) < len(self.loads):
            return "latency limits and arrival rates need whole requests at one K"
        return why_no_sweep(drafter, self.runtime, self.streams)

    def allows(self, candidate: Candidate) -> bool:
        """A folder can hold launches from a space that the user has since narrowed, or of an older draft."""
        if candidate.drafter is None or candidate == self.incumbent:
            return True
        # A schedule that the search built is allowed where its drafter is.
        options = {name: value for name, value in candidate.drafter.options.items() if name != SCHEDULE_KEY}
        keys = (candidate.drafter.key, replace(candidate.drafter, options=options).key)
        drafters = (*self.space.drafters, *filter(None, [(self.incumbent or BASELINE).drafter]))
        return any(
            form.key in keys
            for drafter in drafters
            if drafter.checkpoint == candidate.drafter.checkpoint
            and candidate.length in (*drafter.lengths, *drafter.spare_lengths)
            for form in _forms(drafter)
        )


def _forms(drafter: Drafter) -> Iterator[Drafter]:
    """Every set of options that a search can launch a drafter with."""
    for fallback, variant in product(({}, *drafter.fallbacks), ({}, *drafter.variants)):
        yield drafter.with_options({**fallback, **variant})


def remembers_replies(drafter: Drafter) -> bool:
    """Such a drafter would draft a replayed prompt's answer from its first one."""
    limits = ("suffix_decoding_max_cached_requests", "suffix_decoding_corpus_tokens")
    return drafter.method == "suffix" and 0 not in map(drafter.options.get, limits)


def make_plan(options: Options) -> Plan:
    _refuse_secret_names(options)
    deployment = read_deployment(options.model, options.server_args, options.vllm, options.env)
    profile = load_profile(
        options.profile,
        loads=parse_loads(options.concurrency, options.request_rate),
        limits=[parse_limit(text) for text in options.slo],
        temperature=options.temperature,
        max_tokens=options.max_tokens,
    )
    site = _find_site(options, deployment)
    loads = tuple(sorted(profile.loads or _default_loads(site, deployment), key=_size))
    goal, goal_notes = _choose_goal(options, profile, loads)
    revision = deployment.settings.get("revision")
    target = inspect_target(options.model, None if revision is None else str(revision))

    default_sampling = deployment.default_sampling(target.generation_config)
    requests = (request for conversation in profile.conversations for request in conversation)
    temperatures = {r.params.get("temperature", default_sampling["temperature"]) for r in requests}
    if options.greedy_only and any(temperatures):
        raise InputError(
            f"--greedy-only says that no client samples, but some of the traffic runs at temperature "
            f"{max(temperatures):g}. Drop --greedy-only, or state temperature 0: with --temperature 0, or "
            'with "temperature": 0 in each request. A request that states none gets the server\'s default.'
        )
    machine = site.machine
    runtime = Runtime(
        machine.vllm_version,
        machine.platform,
        machine.architecture,
        deployment.flat_settings,
        deployment.env,
        greedy=not any(temperatures),
        model=target.config,
        device=machine.device,
        device_mib=min((gpu.total_mib for gpu in site.places[0].gpus), default=0),
        triton_on_cpu=site.triton_on_cpu,
    )
    pools = split(profile.conversations, loads)
    space = build_space(
        target, runtime, methods=options.method, drafts=options.draft, space_file=options.space
    )
    if not pools.disjoint:
        space = _without_memory_drafters(space)
    config = deployment.speculative_config
    incumbent = Candidate(*drafter_from_config(config, space)) if config else None
    if incumbent and incumbent.drafter:
        incumbent = replace(incumbent, drafter=_fingerprinted(incumbent.drafter))
    space = replace(space, drafters=tuple(map(_fingerprinted, space.drafters)))
    return Plan(
        options,
        deployment,
        site,
        target,
        profile,
        loads,
        pools,
        goal,
        default_sampling,
        tuple(sorted(temperatures)),
        runtime,
        space,
        incumbent,
        warnings=tuple(_prompt_warnings(profile, loads, pools)),
        notes=(*goal_notes, *profile.notes, *site.notes, *space.notes),
    )


def _refuse_secret_names(options: Options) -> None:
    names = {"model": options.model, "draft": list(options.draft), "profile": options.profile}
    if flag := next((flag for flag, name in names.items() if is_secret("", name)), None):
        raise InputError(
            f"--{flag} holds what looks like a secret, and would be stored. Give a path or a name without it."
        )


def _fingerprinted(drafter: Drafter) -> Drafter:
    """A draft that was trained again in the same folder is another drafter."""
    if drafter.draft and local_folder(drafter.draft):
        return replace(drafter, fingerprint=folder_digest(open_checkpoint(drafter.draft)))
    return drafter


def _find_site(options: Options, deployment: Deployment) -> Site:
    if options.ray is None:
        return survey(options.vllm, options.gpus, deployment.gpus_per_server)
    if options.gpus:
        raise InputError("--gpus and --ray do not go together: on a cluster, Ray assigns the GPUs.")
    from spectune.planning.ray_site import survey_cluster

    return survey_cluster(options.ray, options.vllm, deployment.gpus_per_server, deployment.env)


def _size(load: Load) -> tuple[bool, float]:
    return load.concurrency is None, load.concurrency or load.request_rate or 0


def _default_loads(site: Site, deployment: Deployment) -> list[Load]:
    if site.machine.platform == "cpu":
        return [Load(concurrency=1)]
    high = min(_HIGH_CONCURRENCY, deployment.whole_number("max-num-seqs") or _HIGH_CONCURRENCY)
    return [Load(concurrency=streams) for streams in {1, high}]


def _choose_goal(options: Options, profile: Profile, loads: tuple[Load, ...]) -> tuple[Goal, list[str]]:
    if options.objective == "goodput" and not profile.limits:
        raise InputError("--objective goodput needs a latency limit, such as --slo 'ttft_p95<500ms'.")
    objective = options.objective or ("goodput" if profile.limits else "throughput")
    if not any(load.request_rate for load in loads) or objective == "latency":
        return Goal(objective, profile.limits), []
    if objective == "throughput" and all(load.request_rate for load in loads):
        objective = "latency"
    note = "An arrival rate fixes the throughput, so at such a load candidates are ranked by latency."
    return Goal(objective, profile.limits), [note]


def _without_memory_drafters(space: Space) -> Space:
    reason = "it drafts from earlier replies, and the profile has too few prompts to avoid repeating them"
    skipped = [Skipped(d.method, d.draft, reason) for d in space.drafters if remembers_replies(d)]
    drafters = tuple(drafter for drafter in space.drafters if not remembers_replies(drafter))
    return replace(space, drafters=drafters, skipped=(*space.skipped, *skipped))


def _prompt_warnings(profile: Profile, loads: tuple[Load, ...], pools: Pools) -> list[str]:
    warnings = []
    for load, pool in zip(loads, pools.search, strict=True):
        if len(pool) < max(_FEW_PROMPTS, 2 * (load.concurrency or 0)):
            warnings.append(
                f"Too few distinct prompts for {load.label}: the search has {len(pool)} of the profile's "
                f"{len(profile.conversations)} there, and replays them. The result holds for these only."
            )
    if pools.search[0].keys() & pools.confirmation[0].keys():
        warnings.append("With so few prompts, confirmation has to reuse those of the search.")
    return warnings
