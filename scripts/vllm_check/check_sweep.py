"""The private names that the sweep's scheduler uses, and which drafters follow a lowered K."""

import ast
from collections.abc import Iterator
from pathlib import Path

import spectune.engine
from scripts.vllm_check.probes import disagreement
from scripts.vllm_check.release import Release
from scripts.vllm_check.source import parse
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.runner import SWITCH
from spectune.search_spaces.sweep import why_no_sweep

_OURS = Path(spectune.engine.__file__).with_name("sweep_scheduler.py")
_SCHEDULER = "v1/core/sched/scheduler.py"
#: What the variables of our scheduler hold.
_TYPES = {
    "step": ("v1/core/sched/output.py", "SchedulerOutput"),
    "output": ("v1/outputs.py", "ModelRunnerOutput"),
    "vllm_config.scheduler_config": ("config/scheduler.py", "SchedulerConfig"),
}
#: The folder of runner V2's code for each. A lookup has none here, since its draft only has to be cut.
_SPECULATORS = [
    (Drafter("eagle3"), "target_dependent_ar"),
    (Drafter("mtp", mtp_modules=1), "target_dependent_ar"),
    (Drafter("mtp", mtp_modules=3), "multi_module_mtp"),
    (Drafter("draft_model"), "standalone_ar"),
    (Drafter("ngram"), None),
]


def check(release: Release) -> Iterator[str]:
    yield from missing_names(release, parse(_OURS))
    yield from _changed_calls(release)
    runtime = release.runtime(env={SWITCH: "1"}, server_args={"enforce-eager": True})
    is_cut = ":num_spec_tokens]" in release.read("v1/worker/gpu/model_runner.py")
    for drafter, folder in _SPECULATORS:
        follows = is_cut and (folder is None or _reads_length(release, folder))
        what = f"whether {drafter.method} ({folder}) follows a lowered K on V2"
        yield from disagreement(what, why_no_sweep(drafter, runtime, [1]) is None, follows)


def missing_names(release: Release, ours: ast.Module) -> Iterator[str]:
    known = {variable: release.fields(*place) for variable, place in _TYPES.items()}
    known["self"] = known["super()"] = _members(parse(release.tree / "vllm" / _SCHEDULER))
    for node in ast.walk(ours):
        if isinstance(node, ast.Attribute) and not node.attr.startswith("_"):
            if node.attr not in known.get(ast.unparse(node.value), [node.attr]):
                yield f"the sweep's scheduler uses {ast.unparse(node)}, which vLLM does not have"
        elif isinstance(node, ast.ImportFrom) and str(node.module).startswith("vllm."):
            path = release.tree / f"{str(node.module).replace('.', '/')}.py"
            for alias in node.names:
                if not path.is_file() or f"\nclass {alias.name}(" not in path.read_text():
                    yield f"the sweep's scheduler imports {alias.name}, which {node.module} does not have"


def _members(module: ast.Module) -> set[str]:
    (scheduler,) = (n for n in module.body if isinstance(n, ast.ClassDef) and n.name == "Scheduler")
    methods = {node.name: node for node in scheduler.body if isinstance(node, ast.FunctionDef)}
    attributes = (node for node in ast.walk(methods["__init__"]) if isinstance(node, ast.Attribute))
    return {*methods, *(node.attr for node in attributes if isinstance(node.ctx, ast.Store))}


def _changed_calls(release: Release) -> Iterator[str]:
    core = ast.walk(parse(release.tree / "vllm/v1/engine/core.py"))
    calls = [node for node in core if isinstance(node, ast.Call)]
    (made,) = (call for call in calls if isinstance(call.func, ast.Name) and call.func.id == "Scheduler")
    if made.args or "vllm_config" not in [keyword.arg for keyword in made.keywords]:
        yield "the scheduler is no longer made with keywords only, vllm_config among them"
    updates = [call for call in calls if getattr(call.func, "attr", None) == "update_from_output"]
    if {len(call.args) for call in updates} != {2}:
        yield "update_from_output is no longer given the step and its output by position"
    if "num_spec_tokens_to_schedule = self.dynamic_sd_lookup[" not in release.read(_SCHEDULER):
        yield "a step's K no longer comes from dynamic_sd_lookup"
    if ".num_spec_tokens_to_schedule" not in release.read("v1/core/sched/async_scheduler.py"):
        yield "the placeholders of async scheduling no longer follow a step's K"


def _reads_length(release: Release, folder: str) -> bool:
    propose = release.function(f"v1/worker/gpu/spec_decode/{folder}/speculator.py", "propose")
    names = (node.id for node in ast.walk(propose) if isinstance(node, ast.Name)) if propose else ()
    return "num_speculative_tokens" in names
