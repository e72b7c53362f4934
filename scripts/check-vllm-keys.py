#!/usr/bin/env python3
"""Checks the methods, keys, values and flags that spectune can emit against vLLM's source.

Usage: check-vllm-keys.py TREE [TREE ...], where each is an unpacked source distribution of vLLM.
Exits with 1 if a tree lacks something that spectune would give to that version.
"""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from spectune import search_spaces
from spectune.search_spaces import catalog
from spectune.search_spaces.candidate import SCHEDULE_KEY, Candidate, Drafter
from spectune.search_spaces.checks import runtime_faults
from spectune.search_spaces.configs import DRAFT_KINDS, MTP_FAMILIES
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.methods import METHODS, OPTIONS, fallbacks_for
from spectune.search_spaces.runtime import NEWEST, Runtime
from spectune.search_spaces.space_file import read_space_file
from spectune.search_spaces.target import Target

#: Added to every launch or export.
LAUNCH_FLAGS = ("config", "host", "model", "port", "revision", "served-model-name", "speculative-config")
#: Keys whose values are those of a Literal type in vLLM.
LITERALS = {
    "method": "SpeculativeMethod",
    "draft_sample_method": "DraftSampleMethod",
    "rejection_sample_method": "RejectionSampleMethod",
    "moe_backend": "MoEBackend",
}


def entries(runtime: Runtime) -> Iterator[Entry]:
    for name, method in METHODS.items():
        variants = [change for variant in method.variants if (change := variant(runtime))]
        fallbacks = [
            c for config in ({}, {"kv_lora_rank": 1}) for c in fallbacks_for(name, {}, config, runtime)
        ]
        # Variants are gated on their own, so they are checked whatever OPTIONS says of their keys.
        yield Entry(name, options=method.options, variants=(*variants, *fallbacks))
    for model in catalog.load("catalog")["targets"]:
        yield from catalog.pairings(Target(model, None, "", {}), runtime)
    for example in Path(search_spaces.__file__).with_name("examples").glob("*.yaml"):
        yield from read_space_file(example)


def emitted(version: str) -> Iterator[tuple[str, str]]:
    """Pairs of a kind and a name."""
    runtime = Runtime(version, "rocm", server_args={"tensor-parallel-size": 2, "attention-backend": "any"})
    yield "key", SCHEDULE_KEY
    yield from (("flag", flag) for flag in LAUNCH_FLAGS)
    yield from (("key", key) for key, since in OPTIONS.items() if since <= runtime.release)
    yield from (("family", name) for name, since in MTP_FAMILIES.items() if since <= runtime.release)
    yield from (("draft", kind) for kind, (_, since) in DRAFT_KINDS.items() if since <= runtime.release)
    for entry in entries(runtime):
        if entry.method is None or any(runtime_faults(entry.method, entry.options, runtime)):
            continue
        config = Candidate(Drafter(entry.method, "draft", (), "commit", entry.options), 1).speculative_config
        for settings in (config or {}, *(entry.variants or ())):
            yield from _with_values("key", settings)
        yield from _with_values("flag", entry.server_args)
        yield from (("variable", name) for name in entry.env)
    if runtime.release >= NEWEST:  # The advice quotes that release's recipes.
        for recipe in catalog.load("amd_recipes").values():
            for settings in recipe.values():
                yield from (("variable", name) for name in settings if name.isupper())
                yield from _with_values("flag", {k: v for k, v in settings.items() if not k.isupper()})


def _with_values(kind: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        yield kind, name
        if (choice := name.replace("-", "_")) in (*LITERALS, "attention_backend"):
            yield choice, value


def defined(tree: Path) -> dict[str, set[str]]:
    """The names of each kind that a source tree has."""

    def read(*paths: str) -> str:
        return "\n".join((tree / "vllm" / path).read_text() for path in paths)

    speculative = read("config/speculative.py")
    types = read("config/speculative.py", "config/kernel.py")
    strings = set(re.findall(r'"(\w+)"', speculative))
    architectures = set(re.findall(r'"(\w+)":', read("model_executor/models/registry.py")))
    frontend = "".join(path.read_text() for path in tree.glob("vllm/entrypoints/**/cli_args.py"))
    flags = re.findall(r'"--([\w-]+)"', read("engine/arg_utils.py") + frontend)
    return {
        "key": _fields(speculative, "SpeculativeConfig"),
        "flag": {*flags, *(field.replace("_", "-") for field in _fields(frontend, "FrontendArgs"))},
        "variable": set(re.findall(r'"(VLLM_\w+)":', read("envs.py"))),
        "attention_backend": _fields(read("v1/attention/backends/registry.py"), "AttentionBackendEnum"),
        "family": strings | {name.removesuffix("_mtp") for name in strings},
        "draft": strings | {kind for kind in DRAFT_KINDS if any(kind in name for name in architectures)},
        **{key: _literals(types, alias) for key, alias in LITERALS.items()},
    }


def _fields(source: str, class_name: str) -> set[str]:
    (node,) = (n for n in ast.parse(source).body if isinstance(n, ast.ClassDef) and n.name == class_name)
    annotated = [line.target for line in node.body if isinstance(line, ast.AnnAssign)]
    assigned = [line.targets[0] for line in node.body if isinstance(line, ast.Assign)]
    return {ast.unparse(target) for target in annotated + assigned}


def _literals(source: str, alias: str) -> set[str]:
    """The strings of a Literal type, with those of the Literals nested in it."""
    match = re.search(rf"^(?:InTree)?{alias} = Literal\[(.*?)\]", source, re.M | re.S)
    body = match[1] if match else ""
    nested = (_literals(source, name) for name in re.findall(r"\b[A-Z]\w+Types\b", body))
    return set(re.findall(r'"(\w+)"', body)).union(*nested)


def main(trees: list[Path]) -> int:
    if not trees or not all((tree / "PKG-INFO").is_file() for tree in trees):
        print(__doc__, file=sys.stderr)
        return 2
    failed = False
    for tree in trees:
        version = HeaderParser().parsestr((tree / "PKG-INFO").read_text())["Version"]
        names, known = sorted(set(emitted(version))), defined(tree)
        missing = [f"  {kind} {name}" for kind, name in names if name not in known[kind]]
        print(f"vLLM {version}: {len(names)} names checked, {len(missing)} missing", *missing, sep="\n")
        failed |= bool(missing)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
