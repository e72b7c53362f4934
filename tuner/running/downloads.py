"""Fetching the target and the drafts before anything is timed."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from spectune.core.candidate import BASELINE
from spectune.engine.failure_kinds import shortage_in
from spectune.errors import InputError, NoAnswerError
from spectune.planning.plan import Plan
from spectune.search_spaces.download import download
from spectune.search_spaces.errors import SpaceError

Checkpoint = tuple[str, str | None]
#: Other load formats do not read the repository's weights, or not as files.
_FORMATS_THAT_DOWNLOAD = ("auto", "safetensors", "pt", "hf", "mistral", "fastsafetensors")


def _download_all(checkpoints: Sequence[Checkpoint], cache_dir: str | None) -> dict[str, str]:
    """The reason for each repository that could not be fetched."""
    errors = {}
    for repository, revision in checkpoints:
        try:
            download(repository, revision, cache_dir=cache_dir)
        except SpaceError as error:
            # The Hub's client wraps the system's error, or only quotes it.
            shortage = shortage_in(str(error.__context__))
            errors[repository] = (
                f"{repository} cannot be fetched: {shortage.detail}" if shortage else str(error)
            )
    return errors


def _download_everywhere(plan: Plan, checkpoints: Sequence[Checkpoint]) -> dict[str, str]:
    cache_dir = plan.deployment.settings.get("download-dir")
    nodes = {place.ray_node for place in plan.site.places if place.ray_node}
    if not nodes:
        return _download_all(checkpoints, cache_dir)
    import ray

    from spectune.planning.ray_site import on_node

    tasks = [on_node(_download_all, node, gpus=0).remote(checkpoints, cache_dir) for node in nodes]
    try:
        return {name: reason for errors in ray.get(tasks) for name, reason in errors.items()}
    except ray.exceptions.RayError as error:
        raise NoAnswerError(
            f"A Ray node failed while downloading ({type(error).__name__}). Run again."
        ) from None


def download_ahead(plan: Plan, seconds_left: float, say: Callable[[str], None]) -> Plan:
    """The plan less the drafters whose checkpoints could not be fetched."""
    if plan.deployment.settings.get("load-format", "auto") not in _FORMATS_THAT_DOWNLOAD:
        return plan
    drafters = [*plan.space.drafters, *filter(None, [(plan.incumbent or BASELINE).drafter])]
    checkpoints = [
        (plan.target.name, plan.target.revision),
        *((d.draft, d.revision) for d in drafters if d.draft),
    ]
    outcome: Future[dict[str, str]] = Future()

    def work() -> None:
        try:
            outcome.set_result(_download_everywhere(plan, list(dict.fromkeys(checkpoints))))
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon thread, because a download cannot be interrupted and the budget is a hard limit.
    threading.Thread(target=work, daemon=True).start()
    try:
        errors = outcome.result(seconds_left if math.isfinite(seconds_left) else None)
    except TimeoutError:
        raise NoAnswerError("The budget ran out while downloading. Run again: downloads resume.") from None
    if plan.target.name in errors:
        raise InputError(errors[plan.target.name])
    for reason in errors.values():
        # Without that draft the answer could be "do not speculate", for no fault of the draft's.
        if shortage_in(reason) or "disk space is needed" in reason:
            raise InputError(f"{reason.rstrip('.')}. Mend that, then run the same command again.")
    warnings = [f"{draft} could not be fetched: {reason}" for draft, reason in errors.items()]
    for warning in warnings:
        say(f"Warning: {warning}")
    space = replace(plan.space, drafters=tuple(d for d in plan.space.drafters if d.draft not in errors))
    return replace(plan, space=space, warnings=(*plan.warnings, *warnings))
