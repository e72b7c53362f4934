"""Known drafts for known models, and the AMD settings of vLLM's recipes."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from spectune.search_spaces.entry import Entry
from spectune.search_spaces.names import model_name
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.target import Target
from spectune.search_spaces.values import parse_number

#: A pairing's value for these is a bound, which a deployment may already be within.
_BOUNDS = {"gpu-memory-utilization": min, "max-num-batched-tokens": max}


@cache
def load(name: str) -> dict[str, Any]:
    # The loader in C is several times faster, and is missing only where PyYAML was built without libyaml.
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    data: dict[str, Any] = yaml.load(Path(__file__).with_name(f"{name}.yaml").read_bytes(), loader)
    return data


def pairings(target: Target, runtime: Runtime) -> list[Entry]:
    """The catalog's drafters for a model, with the settings that they need on this platform."""
    return [_entry(pairing, runtime) for pairing in _for_target(load("catalog")["targets"], target) or ()]


def knows(target: Target) -> bool:
    """Whether the target is named after a model in the catalog."""
    return bool(_for_target(load("catalog")["targets"], target))


def targets_of(draft: str) -> list[str]:
    return [
        target
        for target, listed in load("catalog")["targets"].items()
        if any(pairing.get("draft", "").lower() == draft.lower() for pairing in listed)
    ]


def amd_advice(target: Target, runtime: Runtime) -> tuple[str, ...]:
    recipe = runtime.platform == "rocm" and _for_target(load("amd_recipes"), target)
    if not recipe:
        return ()
    lacking = " ".join(_lacking({**recipe.get("all", {}), **recipe.get(runtime.architecture, {})}, runtime))
    if not lacking:
        return ()
    return (
        f"vLLM's recipe for this model on AMD GPUs uses {lacking}, which this deployment does not. "
        "Such settings can gain more than speculation and change which drafter wins, so try them first.",
    )


def _lacking(settings: dict[str, str], runtime: Runtime) -> Iterator[str]:
    for name, wanted in settings.items():
        if name.isupper():
            value = runtime.env.get(name, "").lower()
            if {"true": "1", "false": "0"}.get(value, value) != wanted:
                yield f"{name}={wanted}"
        elif str(runtime.server_args.get(name)).upper() != wanted:
            yield f"--{name} {wanted}"


def _for_target(by_model: dict[str, Any], target: Target) -> Any:
    if target.name in by_model:
        return by_model[target.name]
    # Reversed, so that of several copies of a model the first one listed counts.
    by_short_name = {model_name(model): value for model, value in reversed(by_model.items())}
    return next(filter(None, (by_short_name.get(model_name(name)) for name in target.names)), None)


def _entry(pairing: dict[str, Any], runtime: Runtime) -> Entry:
    needs = pairing.get(runtime.platform, {})
    return Entry(
        pairing["method"],
        pairing.get("draft"),
        source=f"catalog ({pairing['source']})",
        options={**pairing.get("options", {}), **needs.get("options", {})},
        server_args={
            name: value
            for name, value in needs.get("server_args", {}).items()
            if not _satisfies(runtime.server_args.get(name), name, value)
        },
        env=needs.get("env", {}),
        any_target=True,
    )


def _satisfies(current: Any, name: str, needed: Any) -> bool:
    if name not in _BOUNDS:
        return str(current).upper() == str(needed).upper()
    number = parse_number(current)
    return number is not None and _BOUNDS[name](number, needed) == number
