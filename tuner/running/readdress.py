"""Giving an earlier answer that stays in place the port, served name and logging of the latest run."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spectune.engine.secret_references import references_in
from spectune.output import verdict
from spectune.output.export import write_exports
from spectune.output.files import write_atomically
from spectune.output.result import Result, read_result
from spectune.planning.deployment import Deployment, is_for_trials
from spectune.planning.variables import has_effect
from spectune.running.handover import replace_answer


def readdress_kept_export(folder: Path, result: Result, deployment: Deployment) -> bool:
    """Whether the exports had to be rewritten. `earlier/` keeps them as they were."""
    if result.kept_export is None:
        return False
    kept = folder / result.kept_export
    earlier = read_result(kept)
    if earlier.model != result.model or (changed := _readdressed(earlier, deployment)) == earlier:
        return False
    # The exports in place are traced to their result through a copy that is equal to them.
    partial = shutil.copytree(kept, kept.with_name(".partial"), dirs_exist_ok=True)
    write_exports(changed, partial)
    write_atomically(partial / "result.json", changed.model_dump_json(indent=2) + "\n")
    while kept.exists():
        kept = kept.with_name(f"{kept.name}+")
    partial.rename(kept)
    replace_answer(changed, folder, with_record=False)
    return True


def _readdressed(earlier: Result, deployment: Deployment) -> Result:
    result = earlier.model_copy(deep=True)
    settings = {name: value for name, value in deployment.settings.items() if not is_for_trials(name)}
    env = {name: value for name, value in deployment.env.items() if not has_effect(name)}
    for trial in verdict.launches(result):
        trial.server_config = _only(trial.server_config, is_for_trials) | settings
        trial.env = _only(trial.env, has_effect) | env
    key = [name for name in deployment.secret_variables if name == "VLLM_API_KEY"]
    needed = {*result.secret_variables} - {"VLLM_API_KEY"} | {*key, *references_in(settings)}
    if needed != {*result.secret_variables}:
        result.secret_variables = sorted(needed)
    flags = [flag for flag in deployment.withheld_flags if not is_for_trials(flag)]
    result.withheld_flags = [*filter(is_for_trials, result.withheld_flags), *flags]
    return result


def _only(values: Mapping[str, Any], is_kept: Callable[[str], bool]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if is_kept(name)}
