"""Known drafts for known models, and the AMD settings of vLLM's recipes."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from spectune.search_spaces import rocm
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.methods import METHODS
from spectune.search_spaces.names import model_name
from spectune.search_spaces.runtime import Runtime, since
from spectune.search_spaces.target import Target
from spectune.search_spaces.values import parse_number

#: A pairing's value for these is a bound, which a deployment may already be within.
_BOUNDS = {"gpu-memory-utilization": min, "max-num-batched-tokens": max}
#: Here vLLM sizes its cache from the memory that it measures, and a lower share only shrinks the cache.
MEASURES_MEMORY = since(34)
_UNSUPPORTED = "vLLM's recipe marks it as unsupported on AMD GPUs; name it with --draft to try it anyway"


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
    settings = {**recipe.get("all", {}), **recipe.get(rocm.architecture(runtime), {})}
    lacking = " ".join(_lacking(settings, runtime))
    if not lacking:
        return ()
    return (
        f"vLLM's recipe for this model on AMD GPUs uses {lacking}, which this deployment does not. "
        "Such settings can gain more than speculation and change which drafter wins, so try them first.",
    )


def _lacking(settings: dict[str, str], runtime: Runtime) -> Iterator[str]:
    for name, wanted in settings.items():
        if not rocm.works(name if name.isupper() else wanted, runtime):
            continue
        if name.isupper():
            value = runtime.env.get(name, "").lower()
            if {"true": "1", "false": "0"}.get(value, value) != wanted:
                yield f"{name}={wanted}"
        elif str(runtime.server_args.get(name)).upper() != wanted:
            yield f"--{name} {wanted}"


def _for_target(by_model: dict[str, Any], target: Target) -> Any:
    own_name = target.name.rpartition("/")[2]
    if exact := [model for model in by_model if model.rpartition("/")[2] == own_name]:
        return by_model[target.name if target.name in exact else exact[0]]
    # Reversed, so that of several copies of a model the first one listed counts.
    by_short_name = {model_name(model): value for model, value in reversed(by_model.items())}
    return next(filter(None, (by_short_name.get(model_name(name)) for name in target.names)), None)


def _entry(pairing: dict[str, Any], runtime: Runtime) -> Entry:
    sections = [pairing.get(name, {}) for name in (runtime.platform, rocm.architecture(runtime))]
    causal = METHODS[pairing["method"]].style != "block"

    def needed(kind: str) -> dict[str, Any]:
        settings = {name: value for section in sections for name, value in section.get(kind, {}).items()}
        return {
            name: value for name, value in settings.items() if rocm.works(str(value), runtime, causal=causal)
        }

    is_unsupported = any(section.get("unsupported") for section in sections)
    return Entry(
        pairing["method"],
        pairing.get("draft"),
        source=f"catalog ({pairing['source']})",
        options={**pairing.get("options", {}), **needed("options")},
        server_args={
            name: value
            for name, value in needed("server_args").items()
            if not _satisfies(runtime, name, value)
        },
        env=needed("env"),
        any_target=True,
        doubt=_UNSUPPORTED if is_unsupported else None,
    )


def _satisfies(runtime: Runtime, name: str, needed: Any) -> bool:
    current = runtime.server_args.get(name)
    if name == "gpu-memory-utilization" and runtime.has(MEASURES_MEMORY):
        return True
    if name not in _BOUNDS:
        return str(current).upper() == str(needed).upper()
    number = parse_number(current)
    return number is not None and _BOUNDS[name](number, needed) == number
